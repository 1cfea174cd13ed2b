# One daemon on two networks, from one module.
let
  # The contents of /etc/ssh/ssh_host_ed25519_key.pub on each machine.
  hostKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
in
{
  name = "prod";

  machines = {
    alpha = { ssh = { host = "192.0.2.7"; inherit hostKey; }; tags = [ "office" ]; };
    beta = { ssh = { host = "192.0.2.8"; inherit hostKey; }; tags = [ "office" ]; };
  };

  # Our own network: a controller and two members.
  instances.office = {
    module = ./mesh.nix;
    members.controller = { machines = [ "alpha" ]; settings.id = "8056c2e21c000001"; };
    members.peer.tags = [ "office" ];
  };

  # A partner's network. Its controller is not ours, so it is cut, and its id is given here.
  # The id could as well come from another instance: wire.network = "office:controller".
  instances.partner = {
    module = ./mesh.nix;
    members.controller.enable = false;
    members.peer = {
      machines = [ "beta" ];
      wire.network.id = "d5e04297a1000002";
      # beta already has the office's daemon on the usual port.
      ports.mesh = 9994;
    };
  };
}
