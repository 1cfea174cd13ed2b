# A web page that asks a second service how many visitors there have been.
{ lib, ... }:
let
  httpService = import ./http-service.nix;
in
{
  members.counter = {
    claims.ports.http = 8081;
    provides = { machine, ports, ... }: { url = "http://${machine.address}:${toString ports.http}/"; };
    run = { ports, ... }: httpService "counter" ports.http ''
      echo >>"$NXD_DATA_DIR/visits"
      wc -l <"$NXD_DATA_DIR/visits"
    '';
  };

  members.web = {
    options.greeting = lib.mkOption {
      type = lib.types.str;
      default = "Hello";
      description = "What the page starts with.";
    };
    claims.ports.http = 8080;
    uses.counter = { from = "counter"; reads = [ "url" ]; };
    run = { ports, received, settings, ... }: httpService "web" ports.http ''
      echo "$GREETING! The counter says that you are visitor $(wget -qO- "$COUNTER_URL")."
    '' // {
      env = { GREETING = settings.greeting; COUNTER_URL = received.counter.url; };
    };
  };
}
