# A selection evaluates what it needs and nothing else.
{ lib, same, fails, closure, evaluate, ... }:
let
  base = {
    instances.x.module.members = {
      db = { provides.url = "u"; run = { inherit closure; }; };
      app = { uses.db.from = "db"; run = { inherit closure; }; };
    };
    instances.x.members = { db.machines = [ "c" ]; app.tags = [ "web" ]; };
    entries = { "api:main" = { }; "item:one".provider = "api:main"; "item:two" = { tags = [ "t" ]; value = { from = "item:one"; output = "o"; }; }; };
  };
  poisoned = {
    imports = [ base ];
    machines.other = { local = true; system = throw "an unrelated system"; };
    instances.other = { module.members.m.run.closure = throw "an unrelated closure"; members.m.machines = [ "other" ]; };
    instances.unread = { module = _: throw "an unrelated module"; members.m.machines = [ "other" ]; };
    generatedEntries."item:other" = throw "an unrelated resource";
  };
  selected = select: module: (evaluate { inherit select; } module).spec.entries;
  ids = select: builtins.attrNames (selected select base);
  onA = [ "machine:a" "machine:c" "x:app@a" "x:db@c" ];
  allOfX = [ "machine:a" "machine:b" "machine:c" "x:app@a" "x:app@b" "x:db@c" ];
in
{
  poisonWorks = fails (selected [ ] poisoned);
  equalsTheWhole = same (selected [ "a" ] poisoned) (lib.getAttrs onA (selected [ ] base));
  byId = same (ids [ "x:app@a" ]) onA;
  machineAlone = same (ids [ "machine:a" ]) [ "machine:a" ];
  byInstance = same (ids [ "x" ]) allOfX;
  byMember = same (ids [ "x:db" ]) [ "machine:c" "x:db@c" ];
  byTag = same (ids [ "@web" ]) allOfX;
  byGlob = same (ids [ "x:a?p@[a]*" "@w*" ]) allOfX;
  endpoint = same (ids [ "api:main" ]) [ "api:main" "item:one" ];
  throughOutputs = same (ids [ "@t" ]) [ "api:main" "item:one" "item:two" ];
  nothing = same (evaluate { select = [ "@wbe" ]; } base).problems [{ path = "--select"; message = "the selector \"@wbe\" matches nothing"; remedy = "Did you mean @web?"; }];
  # Left unreported, this would read as "remove it from a".
  mistypedPlacement = same (map (p: p.path) (evaluate { select = [ "a" ]; } { imports = [ poisoned ]; instances.other.members.m.machines = [ "aa" ]; }).problems)
    [ "instances.other.members.m.machines" ];
}
