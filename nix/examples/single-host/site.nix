# A service module: a web server with one page.
{ lib, pkgs, ... }:
{
  members.web = {
    options.greeting = lib.mkOption {
      type = lib.types.str;
      default = "Hello";
      description = "The text of the page.";
    };
    claims.ports.http = 8080;
    run = { ports, settings, ... }: {
      closure = pkgs.darkhttpd;
      command = [ "bin/darkhttpd" (pkgs.writeTextDir "index.html" settings.greeting) "--port" ports.http ];
      health.http = "http://127.0.0.1:${toString ports.http}/";
    };
  };
}
