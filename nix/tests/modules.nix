# The module system.
{ lib, same, fails, ... }:
with lib;
let
  evaluate = modules: (evalModules { inherit modules; specialArgs.special = "s"; }).config;
  # The value of an option of this type, given one module for each definition.
  merged = type: values: (evaluate ([{ options.x = mkOption { inherit type; }; }] ++ map (x: { inherit x; }) values)).x;
  option = type: default: mkOption { inherit type default; };
  strings = types.listOf types.str;
  pair = types.submodule { options = { n = option types.int 1; list = option strings [ ]; }; };
in
{
  priorities = same [ (merged types.int [ (mkDefault 1) 2 ]) (merged types.int [ (mkForce 1) 2 ]) (merged types.int [ (mkOverride 10 1) (mkForce 2) ]) ] [ 2 1 1 ];
  conditions = same (merged strings [ (mkIf false (throw "unused")) (mkMerge [ [ "a" ] (mkIf true [ "b" (mkIf false "c") ]) ]) ]) [ "a" "b" ];
  order = same (merged strings [ [ "a" ] (mkAfter [ "last" ]) [ "b" ] (mkBefore [ "first" ]) ]) [ "first" "b" "a" "last" ];
  importOrder = same (evaluate [{ options.x = option strings [ ]; } { x = [ "a" ]; imports = [{ x = [ "deep" ]; }]; } { x = [ "b" ]; }]).x [ "deep" "b" "a" ];
  orderInSubmodule = same (merged pair [{ list = [ "a" ]; } { list = [ "b" ]; }]).list [ "a" "b" ];
  orderInFunctionSubmodule = same (merged pair [{ list = [ "a" ]; } (_: { list = [ "b" ]; })]).list [ "b" "a" ];
  importedOnce = let once = { key = "once"; x = [ "a" ]; }; in same (evaluate [{ options.x = option strings [ ]; } once { imports = [ once ]; }]).x [ "a" ];
  disabled = same (evaluate [{ options.x = option strings [ ]; } { key = "k"; x = [ "a" ]; } { disabledModules = [{ key = "k"; }]; }]).x [ ];

  conflict = fails (merged types.int [ 1 2 ]);
  wrongType = fails (merged types.port [ 70000 ]);
  noValue = fails (merged types.str [ ]);
  unknown = fails (evaluate [{ x = 1; }]);
  unknownInSubmodule = fails (merged pair [{ m = 1; }]);
  readOnly = fails (evaluate [{ options.x = mkOption { default = 1; readOnly = true; }; } { x = 2; }]);
  declaredTwice = fails (evaluate [{ options.x = option types.int 1; } { options.x = option types.int 2; }]);

  sets = same (merged (types.attrsOf pair) [{ a.n = mkDefault 2; b = mkIf false { }; } { a.n = 3; c = { }; }]) { a = { n = 3; list = [ ]; }; c = { n = 1; list = [ ]; }; };
  forcedSubmodule = same (merged pair [{ n = 2; list = [ "a" ]; } (mkForce { n = 3; })]) { n = 3; list = [ ]; };
  anything = same (merged types.anything [{ a.b = 1; a.c = mkDefault 1; } { a.c = 2; l = [ 1 ]; }]) { a = { b = 1; c = 2; }; l = [ 1 ]; };
  alternatives = same (map (x: merged (types.nullOr (types.oneOf [ types.int strings ])) [ x ]) [ null 1 [ "a" ] ]) [ null 1 [ "a" ] ];
  coerced = same (merged (types.coercedTo types.str singleton strings) [ "a" [ "b" ] ]) [ "b" "a" ];
  lines = same (merged types.lines [ "a" "b" ]) "b\na";
  named = same (merged (types.attrsOf (types.submodule ({ name, ... }: { options.n = option types.str name; }))) [{ a = { }; }]) { a.n = "a"; };
  freeform = same (merged (types.submodule { freeformType = types.attrsOf types.int; options.n = option types.int 1; }) [{ m = 2; }]) { m = 2; n = 1; };

  selfReference = same (evaluate [({ config, special, extra, ... }: {
    options = { on = mkEnableOption "it"; group.x = mkOption { type = types.str; apply = toUpper; }; };
    config = mkMerge [{ on = true; _module.args.extra = "e"; } (mkIf config.on { group.x = special + extra; })];
  })]) { on = true; group.x = "SE"; };

  extended = same (evaluate [
    { options.x = option (types.attrsOf pair) { }; }
    { options.x = mkOption { type = types.attrsOf (types.submodule { options.more = option types.bool true; }); }; }
    { x.a.n = 2; }
  ]).x.a { n = 2; list = [ ]; more = true; };

  renamed = same (evaluate [
    { options = { new.name = option types.int 0; warnings = option strings [ ]; }; }
    (mkRenamedOptionModule [ "old" ] [ "new" "name" ])
    { _file = "f.nix"; old = mkForce 1; new.name = 2; }
  ]) { new.name = 1; old = 1; warnings = [ "The option `old' defined in `f.nix' has been renamed to `new.name'." ]; };
  removed = same (map (a: a.assertion) (evaluate [
    { options.assertions = option (types.listOf types.unspecified) [ ]; }
    (mkRemovedOptionModule [ "old" ] "Do without.")
    { old = 1; }
  ]).assertions) [ false ];
}
