# Modules that forward an old option to a new one.
lib: rec {
  mkAliasAndWrapDefinitions = wrap: option: lib.mkIf option.isDefined (wrap (lib.mkMerge option.definitions));
  mkAliasDefinitions = mkAliasAndWrapDefinitions lib.id;
  mkAliasAndWrapDefsWithPriority = wrap: option:
    lib.mkIf option.isDefined (wrap (lib.mkMerge (map (lib.mkOverride option.highestPrio) option.definitions)));

  doRename = { from, to, visible, warn, use, condition ? true }: { config, options, ... }:
    let
      old = lib.getAttrFromPath from options;
      notice = "The option `${lib.showOption from}' defined in ${lib.showFiles old.files} has been renamed to `${lib.showOption to}'.";
    in
    {
      options = lib.setAttrByPath from (lib.mkOption {
        inherit visible;
        type = (lib.attrByPath to { } options).type or (lib.types.submodule { });
        description = "Alias of `${lib.showOption to}`.";
        apply = _: use (lib.getAttrFromPath to config);
      });
      config = lib.mkIf condition (lib.mkMerge [
        (lib.optionalAttrs (options ? warnings) { warnings = lib.optional (warn && old.isDefined) notice; })
        (mkAliasAndWrapDefsWithPriority (lib.setAttrByPath to) old)
      ]);
    };

  mkAliasOptionModule = from: to: doRename { inherit from to; visible = true; warn = false; use = lib.id; };
  mkRenamedOptionModule = from: to: doRename { inherit from to; visible = false; warn = true; use = lib.id; };

  mkRemovedOptionModule = path: advice: { options, ... }:
    let old = lib.getAttrFromPath path options;
    in {
      options = lib.setAttrByPath path (lib.mkOption {
        visible = false;
        apply = _: throw "The option `${lib.showOption path}' has been removed. ${advice}";
      });
      config.assertions = [{
        assertion = !old.isDefined;
        message = "The option `${lib.showOption path}' in ${lib.showFiles old.files} no longer has any effect; please remove it.\n${advice}";
      }];
    };
}
