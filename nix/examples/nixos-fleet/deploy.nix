{ systems, ... }:
let
  # The contents of /etc/ssh/ssh_host_ed25519_key.pub on each machine.
  hostKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

  app = name: host: {
    ssh = { inherit host hostKey; jump = [ "gate" ]; };
    system = systems.${name};
    tags = [ "app" ];
    maxUnavailable.app = 1;
    reboot = "if-needed";
    health.command = [ "/run/current-system/sw/bin/systemctl" "is-active" "sshd" ];
  };
in
{
  name = "prod";

  machines = {
    gate = { ssh = { host = "192.0.2.1"; inherit hostKey; }; system = systems.gate; };
    app1 = app "app1" "10.0.0.11";
    app2 = app "app2" "10.0.0.12";
  };
}
