# nxd.kind: a module that declares `resources.<kind>.<name>`, each of which
# becomes the entry `<kind>:<name>`.
lib: nxd: kind:
{ description
, options
  # The kind of endpoint that `provider` names. It defaults to the only one declared.
, parent ? null
  # Turns a resource's name and its set options into the entry's fields.
, toEntry ? _: fields: fields
}:
{ config, ... }:
let
  shared = nxd.ownership // {
    dependsOn = nxd.optional (lib.types.listOf nxd.types.id) "Entries that come first.";
    tags = nxd.optional (lib.types.listOf lib.types.str) "Names to select it by, as `@tag`.";
  } // lib.optionalAttrs (parent != null) {
    provider = nxd.optional nxd.types.id "Its endpoint, `${parent}:<name>`. The default is the only one.";
  };

  endpoints = builtins.attrNames (config.resources.${parent} or { });
  onlyEndpoint = name:
    if builtins.length endpoints == 1 then "${parent}:${builtins.head endpoints}"
    else throw ''${lib.showOption [ "resources" kind name "provider" ]}: there are ${toString (builtins.length endpoints)} of resources.${parent}, so set this to "${parent}:<name>".'';

  entry = name: resource:
    let fields = toEntry name (nxd.prune resource);
    in fields // lib.optionalAttrs (parent != null) { provider = fields.provider or (onlyEndpoint name); };
in
{
  options.resources.${kind} = lib.mkOption {
    type = lib.types.attrsOf (nxd.record (builtins.mapAttrs (_: option: option // { nxdShared = true; }) shared // options));
    default = { };
    inherit description;
  };
  config.generatedEntries = lib.mapAttrs' (name: resource: lib.nameValuePair "${kind}:${name}" (entry name resource)) config.resources.${kind};
}
