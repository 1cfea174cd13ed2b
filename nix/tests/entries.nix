# How options become entries, store paths and file names.
{ lib, same, fails, closure, pkgs, entries, evaluate, ... }:
let
  inherit (pkgs) package;
  discard = builtins.unsafeDiscardStringContext;
  builds = drvs: builtins.listToAttrs (map (d: { name = discard d.outPath; value = d.drvPath; }) drvs);
  running = run: (evaluate { } { instances.x = { module.members.m = { inherit run; }; members.m.machines = [ "a" ]; }; }).spec;
  app = package "app" "";
  one = package "conf" "1";
  two = package "conf" "2";
  longer = package "conf.d" "";
  note = builtins.toFile "note" "";
  toplevel = package "nixos-system" "" // { stdenv.hostPlatform.system = "aarch64-linux"; };

  kinds = { nxd, ... }: {
    imports = [
      (nxd.kind "toy" { description = "An endpoint."; options.token = nxd.required nxd.types.secret "Its token."; })
      (nxd.kind "toy-item" {
        parent = "toy";
        description = "An item.";
        options = { image = nxd.optional nxd.types.storePath "Its image."; list = nxd.optional (lib.types.listOf nxd.types.value) "Values."; };
      })
    ];
  };
in
{
  pathsInStrings =
    let spec = running { closure = app; command = [ "${app}/bin/app" "${one}.bak" ]; env = { TWO = two; BOTH = "${one} ${longer}/x ${note}"; }; };
    in same [ spec.entries."x:m@a".extraPaths spec.derivations ]
      [ (builtins.sort builtins.lessThan (map toString [ one two longer note ])) (builds [ app one two longer ]) ];
  sameNameInOneString = fails (running { inherit closure; env.BOTH = "${one} ${two}"; });
  sameNameListed = same (running { inherit closure; env.BOTH = "${one} ${two}"; extraPaths = [ one two ]; }).derivations (builds [ one two ]);

  markersInRun = same (running {
    inherit closure;
    env = lib.mkMerge [{ A = 1; B = null; EMPTY = ""; } (lib.mkIf false { C = "c"; })];
    unit.Service = { PrivateTmp = false; After = [ "a" ]; };
  }).entries."x:m@a" { inherit closure; env = { A = "1"; EMPTY = ""; }; unit.Service = { PrivateTmp = "false"; After = [ "a" ]; }; };

  renames = same (lib.mapAttrs (_: entry: entry.movedFrom or null) (removeAttrs (entries {
    instances.x = {
      movedFrom = "old";
      module.members = lib.genAttrs [ "m" "n" "o" ] (_: { run = { inherit closure; }; });
      members = lib.mapAttrs (_: movedFrom: { machines = [ "a" ]; inherit movedFrom; }) { m = null; n = "k"; o = "other:p"; };
    };
  }) [ "machine:a" "machine:b" "machine:c" ])) { "x:m@a" = "old:m@a"; "x:n@a" = "old:k@a"; "x:o@a" = "other:p@a"; };

  machine = same (entries {
    machines.b.ssh = { jump = [ "a" ]; port = 2222; };
    machines.d = {
      ssh = { host = "d"; jump = [ "b" { host = "e"; } ]; sudo = false; };
      dependsOn = [ "a" ];
      build = "b";
      secrets.up = { file = ../up.yaml; key = "k"; mode = "0440"; };
      secrets.text.file = "as/written.bin";
    };
  })."machine:d" {
    ssh = { host = "d"; sudo = false; jump = [{ host = "10.0.0.1"; } { host = "10.0.0.2"; port = 2222; } { host = "e"; }]; };
    dependsOn = [ "machine:a" ];
    build = "machine:b";
    secrets = { up = { file = "../up.yaml"; key = "k"; mode = "0440"; }; text.file = "as/written.bin"; };
  };
  jumpLoop = fails (entries { machines.a.ssh.jump = [ "b" ]; machines.b.ssh.jump = [ "a" ]; });

  systems =
    let inherit (evaluate { } { machines.a.system = { _type = "configuration"; config.system.build = { inherit toplevel; }; }; machines.b.system = toplevel; }) spec;
    in same [ spec.entries."machine:a".system spec.entries."machine:b".system spec.entries."machine:a".platform spec.derivations ]
      [ toplevel.outPath toplevel.outPath "aarch64-linux" (builds [ toplevel ]) ];
  deferredSystems = same (evaluate { deferSystems = true; } {
    machines.a.system = throw "left to a worker";
    machines.b = lib.mkIf true { system = throw "left to a worker"; };
  }).deferred [ "a" "b" ];

  kinds =
    let
      inherit (evaluate { } {
        imports = [ kinds ];
        resources.toy.main.token = { file = ./s.yaml; key = "t"; };
        resources.toy-item.i = { image = app; list = [ "a" { from = "toy:main"; output = "o"; } ]; protect = true; };
        entries."other:thing" = { nothing = null; script = ./hook.sh; };
      }) spec;
    in
    same [ (removeAttrs spec.entries [ "machine:a" "machine:b" "machine:c" ]) spec.derivations ] [
      {
        "toy:main".token = { file = "s.yaml"; key = "t"; };
        "toy-item:i" = { provider = "toy:main"; image = app.outPath; list = [ "a" { from = "toy:main"; output = "o"; } ]; protect = true; };
        "other:thing" = { nothing = null; script = "hook.sh"; };
      }
      (builds [ app ])
    ];
  noEndpoint = fails (entries { imports = [ kinds ]; resources.toy-item.i = { }; });
}
