# Types made of other types.
lib: merging: system:
let
  inherit (builtins) all concatMap head isAttrs mapAttrs;
  inherit (lib) mkOptionType;

  mergeAll = loc: type: defs: merging.merge loc type (merging.effective defs);
  isModule = x: isAttrs x || lib.isFunction x || lib.types.path.check x;
  phrase = type: if lib.elem type.name [ "nullOr" "either" "coercedTo" ] then "(${type.description})" else type.description;

  # A type around one other, which a second declaration can extend.
  around = rebuild: step: elemType: type: mkOptionType ({
    nestedTypes = { inherit elemType; };
    getSubOptions = prefix: elemType.getSubOptions (prefix ++ step);
    join = joinTypes: other: rebuild (joinTypes elemType other.nestedTypes.elemType);
  } // type);
in
rec {
  listOf = elemType: around listOf [ "*" ] elemType {
    name = "listOf";
    description = "list of ${phrase elemType}";
    check = lib.isList;
    emptyValue.value = [ ];
    merge = loc: concatMap (def: lib.concatLists (lib.imap1 (n: value:
      let defs = merging.effective [{ inherit (def) file; inherit value; }];
      in if defs == [ ] then [ ] else [ (merging.merge (loc ++ [ "[entry ${toString n}]" ]) elemType defs) ]) def.value));
  };
  nonEmptyListOf = elemType: lib.types.addCheck (listOf elemType) (x: x != [ ]) // {
    description = "non-empty (list of ${phrase elemType})";
    emptyValue = { };
  };

  attrsOf = elemType: around attrsOf [ "<name>" ] elemType {
    name = "attrsOf";
    description = "attribute set of ${phrase elemType}";
    check = isAttrs;
    emptyValue.value = { };
    merge = loc: defs:
      mapAttrs (name: merging.merge (loc ++ [ name ]) elemType)
        (lib.filterAttrs (_: found: found != [ ]) (mapAttrs (_: merging.effective) (merging.split defs)));
  };
  lazyAttrsOf = elemType: around lazyAttrsOf [ "<name>" ] elemType {
    name = "lazyAttrsOf";
    description = "lazy attribute set of ${phrase elemType}";
    check = isAttrs;
    emptyValue.value = { };
    merge = loc: defs: mapAttrs (name: mergeAll (loc ++ [ name ]) elemType) (merging.split defs);
  };

  nullOr = elemType: around nullOr [ ] elemType {
    name = "nullOr";
    description = "null or ${elemType.description}";
    check = x: x == null || elemType.check x;
    emptyValue.value = null;
    merge = loc: defs:
      if all (def: def.value != null) defs then elemType.merge loc defs
      else if all (def: def.value == null) defs then null
      else throw "The option `${lib.showOption loc}' is defined both null and not null, in ${lib.showFiles (lib.getFiles defs)}.";
  };
  uniq = elemType: around uniq [ ] elemType {
    name = "unique";
    inherit (elemType) description check emptyValue;
    merge = loc: defs: builtins.seq (lib.mergeOneOption loc defs) (elemType.merge loc defs);
  };
  functionTo = elemType: around functionTo [ ] elemType {
    name = "functionTo";
    description = "function that evaluates to a(n) ${phrase elemType}";
    check = lib.isFunction;
    merge = loc: defs: argument: mergeAll loc elemType (map (def: def // { value = def.value argument; }) defs);
  };

  either = left: right: mkOptionType {
    name = "either";
    description = "${left.description} or ${right.description}";
    check = x: left.check x || right.check x;
    nestedTypes = { inherit left right; };
    merge = loc: defs:
      if all (def: left.check def.value) defs then left.merge loc defs
      else if all (def: right.check def.value) defs then right.merge loc defs
      else lib.mergeOneOption loc defs;
  };
  oneOf = types: lib.foldl' either (head types) (lib.tail types);

  coercedTo = coercedType: coerce: finalType: mkOptionType {
    name = "coercedTo";
    description = "${finalType.description} or ${phrase coercedType} convertible to it";
    check = x: coercedType.check x && finalType.check (coerce x) || finalType.check x;
    inherit (finalType) emptyValue getSubOptions;
    nestedTypes = { inherit coercedType finalType; };
    merge = loc: defs: finalType.merge loc (map (def: if coercedType.check def.value then def // { value = coerce def.value; } else def) defs);
  };

  anything = mkOptionType {
    name = "anything";
    merge = loc: defs:
      if all (def: isAttrs def.value && !def.value ? outPath && !def.value ? __toString) defs then (attrsOf anything).merge loc defs
      else if all (def: builtins.isFunction def.value) defs then (functionTo anything).merge loc defs
      else lib.mergeEqualOption loc defs;
  };

  deferredModule = mkOptionType {
    name = "deferredModule";
    description = "module";
    check = isModule;
    merge = _: defs: { imports = map (def: { _file = def.file; imports = [ def.value ]; }) defs; };
  };

  submodule = modules: submoduleWith { modules = lib.toList modules; shorthandOnlyDefinesConfig = true; };
  submoduleWith = { modules, specialArgs ? { }, shorthandOnlyDefinesConfig ? false, description ? null }@request:
    let
      evaluate = prefix: name: more: system.evalModules {
        inherit prefix specialArgs;
        modules = [{ _module.args = { inherit name; }; }] ++ modules ++ more;
      };
      asModule = { file, value }:
        if isAttrs value && shorthandOnlyDefinesConfig then { _file = file; config = value; }
        else { _file = file; imports = [ value ]; };
      onlyDeclares = shorthandOnlyDefinesConfig && all (m: isAttrs m && removeAttrs m [ "options" "_file" ] == { }) modules;
      evalData = system.evalData modules;
    in
    mkOptionType {
      name = "submodule";
      description = if description == null then "submodule" else description;
      check = isModule;
      emptyValue.value = (evaluate [ ] "<name>" [ ]).config;
      getSubOptions = prefix: (evaluate prefix "<name>" [ ]).options;
      getSubModules = modules;
      inherit specialArgs;
      join = _: other: submoduleWith (request // {
        modules = other.getSubModules ++ modules;
        specialArgs = specialArgs // other.specialArgs;
      });
      merge = loc: defs:
        if onlyDeclares && all (def: isAttrs def.value && !def.value ? _module) defs then evalData loc defs
        else (evaluate loc (lib.last loc) (map asModule defs)).config;
    };
}
