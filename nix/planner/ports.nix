# Two claims on one port of one machine, as problems.
guard: placement: instances: machines:
let
  lib = import ../lib/bundled;
  inherit (import ../diagnose/problem.nix) problem some;
  inherit (builtins) attrNames attrValues concatMap groupBy length;

  claims = member: ports:
    let of = protocol: set: map (name: { path = member.path ++ [ "ports" name ]; port = "${protocol} port ${toString ports.${name}}"; }) (attrNames set);
    in guard [ ] (of "TCP" member.declared.claims.ports ++ of "UDP" member.declared.claims.udpPorts);

  # Most copies of a member claim the same, so that is worked out once.
  claimsOn = builtins.mapAttrs (_: instance: builtins.mapAttrs (_: member:
    let usual = claims member (member.portsOn "");
    in machine: if guard false (member.config.perMachine ? ${machine}) then claims member (member.portsOn machine) else usual) instance.members) instances;

  clashesOn = machine:
    let all = concatMap (copy: claimsOn.${copy.member.instance}.${copy.member.name} machine) (placement.copiesOn.${machine} or [ ]);
    in map (rivals: { inherit machine rivals; }) (lib.filter (rivals: length rivals > 1) (attrValues (groupBy (claim: claim.port) all)));

  report = clashes:
    let
      inherit (lib.head clashes) rivals;
      last = lib.last rivals;
    in
    problem last.path
      "${last.port} on ${some (lib.catAttrs "machine" clashes)} is also claimed by ${some (map (claim: lib.showOption claim.path) (lib.init rivals))}"
      "Set one of them to a free port, or place the members on different machines.";
in
map report (attrValues (groupBy (clash: builtins.toJSON clash.rivals) (concatMap clashesOn machines)))
