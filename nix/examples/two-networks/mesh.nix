# A service module in the shape of an overlay network. The daemon only prints
# its arguments and waits: put a real one in its place.
{ lib, pkgs, ... }:
let
  mesh = pkgs.writeShellScriptBin "mesh" ''
    echo "mesh $*"
    exec sleep infinity
  '';
in
{
  members.controller = {
    options.id = lib.mkOption {
      type = lib.types.strMatching "[0-9a-f]{16}";
      description = "The network's id.";
    };
    claims.ports.api = 9900;
    provides = { settings, ... }: { inherit (settings) id; };
    run = { settings, ports, ... }: {
      closure = mesh;
      command = [ "bin/mesh" "control" settings.id "--port" ports.api ];
    };
  };

  members.peer = {
    claims.udpPorts.mesh = 9993;
    uses.network = { from = "controller"; reads = [ "id" ]; };
    run = { received, ports, ... }: {
      closure = mesh;
      command = [ "bin/mesh" "join" received.network.id "--port" ports.mesh ];
    };
  };
}
