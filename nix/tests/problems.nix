# Each mistake is reported with its option path and a remedy, and all of them together.
{ lib, same, fails, closure, pkgs, problems, entries, ... }:
let
  module.members = {
    db = {
      options.size = lib.mkOption { type = lib.types.int; default = 1; };
      claims.ports.sql = 5432;
      provides.url = "u";
      run = { settings, ... }: { inherit closure; command = [ settings.size ]; };
    };
    app = { uses.db = { from = "db"; reads = [ "url" ]; }; run = { received, ... }: { inherit closure; env.URL = received.db.url; }; };
  };
  on = machine: { machines = [ machine ]; };
  x = db: app: { instances.x = { inherit module; members = { inherit db app; }; }; };
  only = member: { instances.x = { module.members.m = member; members.m = on "a"; }; };
  cut.enable = false;
  one = module: text: same (problems module) [ text ];
in
{
  none = same (problems (x (on "a") (on "b"))) [ ];
  specThrows = fails (entries (x cut (on "b")));

  unwired = one (only { uses.s.reads = [ "v" ]; run = { inherit closure; }; })
    ''instances.x.members.m.wire.s: the slot is not wired | Set it to "instance:member", or to { v = ...; }.'';
  cut = one (x cut (on "b"))
    ''instances.x.members.app.wire.db: the slot is not wired, because x:db is cut | Set it to "instance:member", or to { url = ...; }.'';
  notOffered = one (x cut (on "b" // { wire.db.uri = "u"; })) "instances.x.members.app.wire.db: reads url, which the wire does not provide | Did you mean uri?";
  ambiguous = one (x { tags = [ "web" ]; } (on "c"))
    ''instances.x.members.app.wire.db: x:db has 2 copies, and no single one is on c | Choose one, as "x:db@a", or give the slot reach = "all".'';
  noInstance = one (x cut (on "b" // { wire.db = "y:db"; })) "instances.x.members.app.wire.db: there is no instance y | Did you mean x?";
  notThere = one (x (on "a") (on "b" // { wire.db = "db@b"; })) "instances.x.members.app.wire.db: x:db does not run on b | Did you mean a?";
  onlyAbsent = one (x (on "a") (on "b") // { machines.a.absent = true; })
    "instances.x.members.app.wire.db: x:db runs only on absent machines | Place it on another machine.";
  cycle = one (only { uses.s.from = "m"; run = { inherit closure; }; })
    "instances.x.members.m.wire.s: x:m waits for x:m, and so for itself | Give one of the slots in the cycle order = false: it then receives the values without waiting.";
  nowhere = one (x { } (on "b")) "instances.x.members.db: is placed on no machine | Set its machines or tags, or cut it with enable = false.";

  ports = one { instances = lib.genAttrs [ "x" "y" ] (_: { inherit module; members = { db.tags = [ "web" ]; app = cut; }; }); }
    "instances.y.members.db.ports.sql: TCP port 5432 on a, b is also claimed by instances.x.members.db.ports.sql | Set one of them to a free port, or place the members on different machines.";
  protocolsDiffer = same (problems (only { claims = { ports.dns = 53; udpPorts.dns = 53; }; run = { inherit closure; }; })) [ ];

  inRun = same (problems (only { run = { comand = [ ]; env.A = [ ]; }; })) [
    "instances.x.members.m.run.closure: has no value | Set it. Its type is: derivation or store path."
    "instances.x.members.m.run.comand: there is no such option | Did you mean command?"
    "instances.x.members.m.run.env.A: is a list | Give it a value of type: null or string, integer, path or derivation."
  ];
  inModule = one (only { claims.prots.p = 1; run = { ports, ... }: { inherit closure; command = [ ports.p ]; }; })
    "instances.x.module.members.m.claims.prots: there is no such option | Did you mean ports?";
  unreadSetting = one (lib.recursiveUpdate (only { options.n = lib.mkOption { type = lib.types.int; }; run = { inherit closure; }; }) { instances.x.members.m.settings.n = true; })
    "instances.x.members.m.settings.n: is true | Give it a value of type: signed integer.";
  unsetSetting = one (only { options.n = lib.mkOption { type = lib.types.int; }; run = { settings, ... }: { inherit closure; command = [ settings.n ]; }; })
    "instances.x.members.m.settings.n: has no value | Set it. Its type is: signed integer.";
  unsentCheck = one { machines.a.health.command = [ pkgs.haproxy ]; }
    "machines.a.health: names a store path, which nothing sends to the machine | Use a program that the machine has, or check from a service.";
  conflict = one { name = "other"; }
    ''name: has conflicting definitions: the string "other" and the string "test" | Remove one, or choose between them with lib.mkForce or lib.mkDefault.'';

  together = same (map (text: builtins.head (lib.splitString " | " text)) (problems {
    imports = [ (x { machines = [ "a" "z9" ]; settings.size = "big"; ports.sq = 1; } { tags = [ "wbe" ]; wire.bd = "db"; }) ];
    assertions = [{ assertion = false; message = "it must hold"; }];
    machines.a.ssh.hostkey = "k";
    machines.d.dependsOn = [ "e" ];
    cache = [ ];
  })) [
    "assertions: it must hold"
    "cache: there is no such option"
    "instances.x.members.app.tags: no machine has the tag wbe"
    "instances.x.members.app.wire.bd: there is no slot bd"
    "instances.x.members.db.machines: there is no machine z9"
    "instances.x.members.db.ports.sq: there is no claimed port sq"
    "instances.x.members.db.settings.size: is the string \"big\""
    "machines.a.ssh.hostkey: there is no such option"
    "machines.d: has no way to be reached"
    "machines.d: names the entry machine:e, which does not exist"
  ];
}
