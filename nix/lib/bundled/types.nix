# Types of single values. Names and descriptions follow nixpkgs, so that messages read alike.
lib:
let
  scalar = name: description: check: lib.mkOptionType { inherit name description check; merge = lib.mergeEqualOption; };
  integer = name: description: allowed: scalar name description (x: lib.isInt x && allowed x);
  unsigned = bits: high: integer "unsignedInt${toString bits}"
    "${toString bits} bit unsigned integer; between 0 and ${toString high} (both inclusive)" (x: x >= 0 && x <= high);
  show = x: if lib.isString x then "\"${x}\"" else builtins.toJSON x;
in
rec {
  inherit (lib) mkOptionType;
  addCheck = type: check: type // { check = x: type.check x && check x; };

  unspecified = mkOptionType { name = "unspecified"; description = "unspecified value"; };
  raw = mkOptionType { name = "raw"; description = "raw value"; merge = lib.mergeOneOption; };
  bool = scalar "bool" "boolean" lib.isBool;
  int = scalar "int" "signed integer" lib.isInt;
  float = scalar "float" "floating point number" lib.isFloat;
  number = scalar "number" "signed integer or floating point number" (x: lib.isInt x || lib.isFloat x);
  ints = {
    between = low: high: integer "intBetween" "integer between ${toString low} and ${toString high} (both inclusive)" (x: x >= low && x <= high);
    unsigned = integer "unsignedInt" "unsigned integer, meaning >=0" (x: x >= 0);
    positive = integer "positiveInt" "positive integer, meaning >0" (x: x > 0);
    u8 = unsigned 8 255;
    u16 = unsigned 16 65535;
    u32 = unsigned 32 4294967295;
  };
  port = ints.u16;

  str = scalar "str" "string" lib.isString;
  nonEmptyStr = scalar "nonEmptyStr" "non-empty string" (x: lib.isString x && lib.match "[ \t\n]*" x == null);
  strMatching = pattern: scalar "strMatching" "string matching the pattern ${pattern}" (x: lib.isString x && lib.match pattern x != null);
  separatedString = separator: mkOptionType {
    name = "separatedString";
    description = "strings concatenated with ${builtins.toJSON separator}";
    check = lib.isString;
    merge = _: defs: lib.concatStringsSep separator (lib.getValues defs);
  };
  lines = separatedString "\n";
  commas = separatedString ",";

  enum = values: scalar "enum" "one of ${lib.concatMapStringsSep ", " show values}" (x: lib.elem x values) // {
    inherit values;
    join = _: other: enum (lib.unique (values ++ other.values));
  };

  path = scalar "path" "absolute path" (x: (lib.isPath x || lib.isString x || x ? outPath) && lib.hasPrefix "/" (toString x));
  package = scalar "package" "package" (x: lib.isDerivation x || path.check x && dirOf (toString x) == builtins.storeDir);
  attrs = mkOptionType {
    name = "attrs";
    description = "attribute set";
    check = lib.isAttrs;
    merge = _: defs: lib.mergeAttrsList (lib.getValues defs);
    emptyValue.value = { };
  };
}
