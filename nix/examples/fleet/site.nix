# A service module: web servers, and a proxy that knows them all.
{ lib, pkgs, ... }:
{
  members.web = {
    options.greeting = lib.mkOption {
      type = lib.types.str;
      default = "Hello";
      description = "The text of the page.";
    };
    claims.ports.http = 8081;
    provides = { machine, ports, ... }: {
      inherit (machine) name;
      endpoint = "${machine.address}:${toString ports.http}";
    };
    run = { ports, settings, ... }: {
      closure = pkgs.darkhttpd;
      command = [ "bin/darkhttpd" (pkgs.writeTextDir "index.html" settings.greeting) "--port" ports.http ];
      health.http = "http://127.0.0.1:${toString ports.http}/";
    };
  };

  members.proxy = {
    claims.ports.http = 8080;
    uses.backends = { from = "web"; reach = "all"; reads = [ "name" "endpoint" ]; };
    run = { ports, received, ... }: {
      closure = pkgs.haproxy;
      command = [ "bin/haproxy" "-db" "-f" (pkgs.writeText "haproxy.cfg" ''
        listen site
          mode http
          bind :${toString ports.http}
          timeout connect 5s
          timeout client 30s
          timeout server 30s
        ${lib.concatMapStringsSep "\n" (web: "  server ${web.name} ${web.endpoint} check") received.backends}
      '') ];
      health.http = "http://127.0.0.1:${toString ports.http}/";
    };
  };
}
