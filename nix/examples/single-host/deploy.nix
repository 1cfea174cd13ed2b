{
  name = "prod";

  machines.alpha.ssh = {
    host = "192.0.2.7";
    # The contents of /etc/ssh/ssh_host_ed25519_key.pub on the machine.
    hostKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
  };

  instances.site = {
    module = ./site.nix;
    members.web = {
      machines = [ "alpha" ];
      settings.greeting = "Hello from nxd";
    };
  };
}
