# Older names for options. Each leaf forwards on its own, so that priorities hold.
lib: rec {
  # Declarations that read through to `values`, for a tree of declarations or of placeholders.
  declare = tree: values: builtins.mapAttrs (name: node:
    if lib.isOption node || node == null then lib.mkOption {
      type = lib.types.unspecified;
      apply = _: values.${name};
      visible = false;
      description = "An older name.";
    }
    else declare node values.${name}) tree;

  # The definitions that those options, `old`, were given.
  definitions = tree: old: builtins.mapAttrs (name: node:
    let
      option = old.${name};
      weigh = if option.highestPrio == 100 then lib.id else lib.mkOverride option.highestPrio;
    in
    if lib.isOption node || node == null then lib.mkMerge (map weigh option.definitions)
    else definitions node option) tree;
}
