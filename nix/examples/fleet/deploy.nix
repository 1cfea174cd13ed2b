let
  # The contents of /etc/ssh/ssh_host_ed25519_key.pub on each machine.
  hostKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
in
{
  name = "prod";

  machines = {
    edge.ssh = { host = "192.0.2.1"; inherit hostKey; };
    web1 = { ssh = { host = "10.0.0.11"; inherit hostKey; jump = [ "edge" ]; }; tags = [ "web" ]; };
    web2 = { ssh = { host = "10.0.0.12"; inherit hostKey; jump = [ "edge" ]; }; tags = [ "web" ]; };
  };

  instances.site = {
    module = ./site.nix;
    members.proxy.machines = [ "edge" ];
    members.web = {
      tags = [ "web" ];
      maxUnavailable = 1;
      perMachine.web2.settings.greeting = "Hello from the canary";
    };
  };
}
