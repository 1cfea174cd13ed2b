# Finds every unknown option, wrong type, conflict and missing value in an evaluation.
# Nix cannot catch an error's message, so this reads the definitions themselves,
# through only what nixpkgs' modules and the bundled ones have in common.
lib: guard:
let
  tools = import ../lib/bundled;
  merging = import ../lib/bundled/merging.nix tools;
  inherit (import ./problem.nix) problem choose;
  inherit (builtins) attrNames concatLists concatMap filter head isAttrs length;

  # Added to a module, this exposes its options and collects definitions that match none.
  probe = { options, ... }: {
    options._declared = lib.mkOption { type = lib.types.raw; default = { inherit options; }; internal = true; };
    config._module.freeformType = lib.mkOverride 1400 (lib.mkOptionType { name = "undeclared"; merge = _: defs: { _undeclared = defs; }; });
  };

  shown = option: !(option.internal or false) && option.visible or true != false;
  inFile = def: tools.optionalString (tools.hasPrefix "/" (toString def.file)) " (in ${toString def.file})";
  show = x:
    if builtins.isString x then "the string ${builtins.toJSON x}"
    else if x == null || builtins.isBool x || builtins.isInt x || builtins.isFloat x then builtins.toJSON x
    else if tools.isDerivation x then "a derivation"
    else { lambda = "a function"; set = "an attribute set"; }.${builtins.typeOf x} or "a ${builtins.typeOf x}";

  undeclared = loc: tree: def:
    concatMap (name:
      if tree ? ${name} then undeclared (loc ++ [ name ]) tree.${name} (def // { value = def.value.${name}; })
      else [
        (problem (loc ++ [ name ]) "there is no such option${inFile def}"
          (choose name (filter (n: n != "_module" && (!tools.isOption tree.${n} || shown tree.${n})) (attrNames tree)) "Remove it."))
      ]) (attrNames def.value);

  unknown = loc: config: guard [ ] (concatMap (undeclared loc config._declared.options) (config._undeclared or [ ]));
  problems = loc: config: unknown loc config ++ guard [ ] (inGroup loc (removeAttrs config._declared.options [ "_module" ]));

  inGroup = loc: tree: concatLists (tools.mapAttrsToList (name: node:
    guard [ ] ((if tools.isOption node then inOption else inGroup) (loc ++ [ name ]) node)) tree);

  inOption = loc: option:
    # Even looking at a NixOS system's definition can evaluate it.
    if !shown option || option.readOnly or false || option.type.nestedTypes.elemType.name or null == "nxdSystem" then [ ]
    else if option.isDefined then inValue loc option.type option.definitionsWithLocations
    else tools.optional (!option.type.emptyValue ? value) (problem loc "has no value" "Set it. Its type is: ${option.type.description}.");

  inValue = loc: type: defs:
    let
      wrong = filter (def: !type.check def.value) defs;
      inner = type.nestedTypes;
      element = step: found: guard [ ] (inValue (loc ++ [ step ]) inner.elemType (merging.effective found));
      allAre = t: builtins.all (def: t.check def.value) defs;
      conflict = length defs > 1 && !(builtins.tryEval (type.merge loc defs)).success;
    in
    if defs == [ ] then [ ]
    else if wrong != [ ] then map (def: problem loc "is ${show def.value}${inFile def}" "Give it a value of type: ${type.description}.") wrong
    else if type.name == "submodule" then problems loc (type.merge loc (defs ++ [{ file = "<probe>"; value = probe; }]))
    else if type.name == "attrsOf" || type.name == "lazyAttrsOf" then concatLists (tools.mapAttrsToList element (merging.split defs))
    else if type.name == "listOf" then
      concatMap (def: concatLists (tools.imap1 (n: value: element "<entry ${toString n}>" [ (def // { inherit value; }) ]) def.value)) defs
    else if type.name == "nullOr" && allAre inner.elemType then inValue loc inner.elemType defs
    else if type.name == "either" && allAre inner.left then inValue loc inner.left defs
    else if type.name == "either" && allAre inner.right then inValue loc inner.right defs
    else if type.name == "coercedTo" && allAre inner.finalType && !allAre inner.coercedType then inValue loc inner.finalType defs
    else tools.optional conflict (problem loc
      "has conflicting definitions: ${tools.concatMapStringsSep " and " (def: show def.value + inFile def) defs}"
      "Remove one, or choose between them with lib.mkForce or lib.mkDefault.");
in
{
  inherit probe unknown problems;
}
