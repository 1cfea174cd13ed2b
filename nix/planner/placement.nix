# Which member runs where. This reads only the deployment, never a service module.
{ guard, top, ... }: fleet:
let
  lib = import ../lib/bundled;
  inherit (import ../diagnose/problem.nix) problem choose;
  inherit (builtins) attrNames attrValues concatMap groupBy mapAttrs;

  tagged = mapAttrs (_: lib.catAttrs "name")
    (groupBy (pair: pair.tag) (concatMap (name: map (tag: { inherit tag name; }) (fleet.tagsOf name)) fleet.names));

  member = instance: name:
    let
      config = top.config.instances.${instance}.members.${name};
      path = [ "instances" instance "members" name ];
      enabled = guard true config.enable;
      machines = guard [ ] config.machines;
      tags = guard [ ] config.tags;
      asked = lib.genAttrs (lib.filter fleet.has machines ++ concatMap (tag: tagged.${tag} or [ ]) tags) (_: true);

      unmatched = tag: lib.optional (!tagged ? ${tag})
        (problem (path ++ [ "tags" ]) "no machine has the tag ${tag}" (choose tag (attrNames tagged) "Add it to a machine's tags."));
      elsewhere = machine: lib.optional (!asked ? ${machine})
        (problem (path ++ [ "perMachine" machine ]) "the member is not placed on ${machine}" (choose machine (attrNames asked) "Place it there, or remove this."));
    in
    {
      inherit instance name config path enabled;
      id = "${instance}:${name}";
      isPlaced = guard true (config.machines != [ ] || config.tags != [ ]);
      # A machine that is being retired loses its services, and nothing is wired to them.
      machines = lib.optionals enabled (lib.filter (machine: !fleet.isAbsent machine) (attrNames asked));
      problems = lib.optionals enabled (builtins.concatLists [
        (concatMap (fleet.unknownMachine (path ++ [ "machines" ])) machines)
        (concatMap unmatched tags)
        (guard [ ] (concatMap elsewhere (attrNames config.perMachine)))
        (guard [ ] (fleet.unknownBuilder (path ++ [ "build" ]) config.build))
      ]);
    };

  members = lib.genAttrs (guard [ ] (attrNames top.config.instances))
    (instance: lib.genAttrs (guard [ ] (attrNames top.config.instances.${instance}.members)) (member instance));
  everyMember = concatMap attrValues (attrValues members);
  everyCopy = concatMap (member: map (machine: { inherit member machine; }) member.machines) everyMember;
in
{
  # By instance, then by name.
  inherit members;
  # By entry id.
  copies = builtins.listToAttrs (map (copy: { name = "${copy.member.id}@${copy.machine}"; value = copy; }) everyCopy);
  copiesOn = groupBy (copy: copy.machine) everyCopy;
  problems = concatMap (member: member.problems) everyMember;
}
