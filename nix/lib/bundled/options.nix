# Declaring options and their types.
lib: rec {
  isOption = x: x._type or null == "option";
  mkOption = declaration: declaration // { _type = "option"; };
  mkEnableOption = what: mkOption {
    type = lib.types.bool;
    default = false;
    description = "Whether to enable ${what}.";
  };
  literalExpression = text: { _type = "literalExpression"; inherit text; };
  literalMD = text: { _type = "literalMD"; inherit text; };

  showOption = lib.concatMapStringsSep "." (part:
    if lib.match "[a-zA-Z_][a-zA-Z0-9_'-]*|<.*>|\\*" part != null then part else builtins.toJSON part);
  showFiles = lib.concatMapStringsSep " and " (file: "`${toString file}'");
  getValues = lib.catAttrs "value";
  getFiles = lib.catAttrs "file";

  mergeOneOption = loc: defs:
    if lib.length defs == 1 then (lib.head defs).value
    else throw "The option `${showOption loc}' is defined multiple times, in ${showFiles (getFiles defs)}.";
  mergeEqualOption = loc: defs:
    let first = (lib.head defs).value;
    in if lib.length defs == 1 || lib.all (def: def.value == first) defs then first
    else throw "The option `${showOption loc}' has conflicting definitions in ${showFiles (getFiles defs)}. Use lib.mkForce or lib.mkDefault on one.";
  mergeDefaultOption = loc: defs:
    let values = getValues defs;
    in if lib.length defs == 1 then lib.head values
    else if lib.all lib.isList values then lib.concatLists values
    else if lib.all lib.isAttrs values then lib.mergeAttrsList values
    else if lib.all lib.isBool values then lib.any lib.id values
    else if lib.all lib.isString values then lib.concatStrings values
    else mergeEqualOption loc defs;

  mkOptionType = type: {
    _type = "option-type";
    description = type.name;
    check = _: true;
    merge = mergeDefaultOption;
    emptyValue = { };
    nestedTypes = { };
    getSubOptions = _: { };
  } // type;
}
