# An option of nixidy's that nxd cannot honour. Setting it explains why.
lib: advice:
lib.mkOption {
  type = lib.mkOptionType {
    name = "unsupported";
    merge = loc: defs:
      if builtins.all (def: def.value == null || def.value == [ ]) defs then null
      else throw "The option `${lib.showOption loc}' is not supported. ${advice}";
  };
  default = null;
  visible = false;
  description = "Not supported. ${advice}";
}
