# evalModules: collects modules, joins their declarations, and gives each option its value.
lib: merging:
let
  inherit (builtins) attrNames concatMap filter head isAttrs length mapAttrs removeAttrs;
  inherit (lib) isOption showOption;

  bookkeeping = [ "_file" "_class" "key" "imports" "disabledModules" "freeformType" ];

  load = arguments: parentFile: fallbackKey: source:
    let
      isFile = !isAttrs source && !lib.isFunction source;
      body =
        if !isFile then source
        else if lib.isPath source || lib.isString source then import source
        else throw "A module in `${parentFile}' is ${builtins.typeOf source}, not a file, function or attribute set.";
      module = if lib.isFunction body then body (arguments file body) else body;
      file = if isFile then toString source else parentFile;
      key = toString (module.key or (if isFile then source else fallbackKey));
      _file = toString (module._file or file);
      stray = attrNames (removeAttrs module (bookkeeping ++ [ "options" "config" ]));
      config =
        if !(module ? options || module ? config) then removeAttrs module bookkeeping
        else if stray == [ ] then module.config or { }
        else throw "Module `${_file}' has `options' or `config', so `${head stray}' must move into `config'.";
    in
    if !isAttrs module then throw "`${file}' is not a module: it gives ${builtins.typeOf module}, not an attribute set."
    else {
      inherit key _file;
      options = module.options or { };
      config = if module ? freeformType then lib.mkMerge [ config { _module.freeformType = module.freeformType; } ] else config;
      imports = lib.imap1 (n: load arguments _file "${key}:${toString n}") (module.imports or [ ]);
      disabled = map (m: toString (m.key or m)) (module.disabledModules or [ ]);
    };

  # Breadth first and then reversed, which is the order in which nixpkgs joins lists.
  collect = arguments: sources:
    let
      reach = keep: builtins.genericClosure {
        startSet = filter keep roots;
        operator = module: filter keep module.imports;
      };
      roots = lib.imap1 (n: load arguments "<unknown-file>" ":${toString n}") sources;
      everything = reach (_: true);
      disabled = concatMap (module: module.disabled) everything;
    in
    lib.reverseList (if disabled == [ ] then everything else reach (module: !lib.elem module.key disabled));

  redeclare = loc: a: b:
    let twice = lib.any (field: a ? ${field} && b ? ${field}) [ "default" "description" "apply" ];
    in if twice then throw "The option `${showOption loc}' is declared twice."
    else a // b // lib.optionalAttrs (a ? type && b ? type) { type = joinTypes loc a.type b.type; };

  joinTypes = loc: a: b:
    if a.name != b.name then throw "The option `${showOption loc}' is declared twice, with different types."
    else if a ? join then a.join (joinTypes loc) b
    else a;

  # Options declared below a submodule option extend that submodule.
  asOption = node: if isOption node then node else lib.mkOption { type = lib.types.submodule { options = node; }; };

  declare = loc: trees:
    if length trees == 1 then head trees
    else if lib.any isOption trees then lib.foldl' (redeclare loc) { } (map asOption trees)
    else builtins.zipAttrsWith (name: declare (loc ++ [ name ])) trees;

  withDefault = option: defs:
    if option ? default then [{ file = "<default>"; value = lib.mkOptionDefault option.default; }] ++ defs else defs;

  valueOf = loc: option: defs:
    let
      final = if merging.isPlain defs then defs else (merging.resolve (withDefault option defs)).defs;
      value =
        if option.readOnly or false && length (withDefault option defs) > 1 then throw "The option `${showOption loc}' is read-only."
        else if defs == [ ] && option.default or 0 == null then null
        else merging.merge loc (option.type or lib.types.unspecified) final;
    in
    if option ? apply then option.apply value else value;

  configOf = loc: tree: byName:
    mapAttrs (name: node:
      let here = loc ++ [ name ]; defs = byName.${name} or [ ];
      in if isOption node then valueOf here node defs else configOf here node (merging.splitGroup here defs)) tree;

  optionsOf = loc: tree: byName: config:
    mapAttrs (name: node:
      let
        here = loc ++ [ name ];
        defs = byName.${name} or [ ];
        final = merging.resolve (withDefault node defs);
      in
      if !isOption node then optionsOf here node (merging.splitGroup here defs) config.${name}
      else { type = lib.types.unspecified; } // node // {
        loc = here;
        value = config.${name};
        isDefined = final.defs != [ ];
        highestPrio = final.priority;
        definitionsWithLocations = final.defs;
        definitions = lib.getValues final.defs;
        files = lib.getFiles final.defs;
        __toString = _: showOption here;
      }) tree;

  # Definitions that match no option, each with its path below loc.
  undeclared = loc: path: tree: byName:
    concatMap (name:
      let here = path ++ [ name ];
      in if !tree ? ${name} then map (def: def // { path = here; }) byName.${name}
      else if isOption tree.${name} then [ ]
      else undeclared loc here tree.${name} (merging.splitGroup (loc ++ here) byName.${name})) (attrNames byName);

  refuse = loc: def: throw "The option `${showOption (loc ++ def.path)}' in `${def.file}' does not exist.";

  internal._module = {
    args = lib.mkOption { type = lib.types.lazyAttrsOf lib.types.raw; internal = true; };
    check = lib.mkOption { type = lib.types.bool; default = true; internal = true; };
    freeformType = lib.mkOption { type = lib.types.raw; default = null; internal = true; };
  };
in
rec {
  evalModules = { modules, specialArgs ? { }, prefix ? [ ], class ? null }@request:
    let
      given = { inherit lib options config specialArgs; } // specialArgs;
      arguments = file: f:
        mapAttrs (name: _: declared._module.args.${name} or
          (throw "The module `${file}' takes the argument `${name}', which nothing provides. Pass it in specialArgs, or set _module.args.${name}."))
          (if builtins.isFunction f then builtins.functionArgs f else f.__functionArgs or { }) // given;
      loaded = collect arguments modules;

      tree = declare prefix (filter (t: t != { }) (map (m: m.options) loaded) ++ [ internal ]);
      byName = merging.splitGroup prefix (map (m: { file = m._file; value = m.config; }) loaded);
      declared = configOf prefix tree byName;
      options = optionsOf prefix tree byName declared;

      inherit (declared._module) freeformType check;
      rest = undeclared prefix [ ] tree byName;
      freeform = freeformType.merge prefix (map (def: { inherit (def) file; value = lib.setAttrByPath def.path def.value; }) rest);
      config = if freeformType == null || rest == [ ] then declared else lib.recursiveUpdate freeform declared;
    in
    {
      inherit options;
      inherit (declared) _module;
      config = if freeformType == null && check && rest != [ ] then refuse prefix (head rest) else removeAttrs config [ "_module" ];
      extendModules = more: evalModules (request // {
        modules = modules ++ more.modules or [ ];
        specialArgs = specialArgs // more.specialArgs or { };
      });
    };

  # What evalModules gives for modules that only declare options and definitions that are
  # only data. Most submodules are like that, and a fleet has thousands of them.
  evalData = modules:
    let tree = declare [ ] (map (m: m.options or { }) modules);
    in loc: defs:
      let
        byName = if merging.isPlain defs then merging.split defs else merging.splitGroup loc (lib.reverseList defs);
        rest = undeclared loc [ ] tree byName;
      in
      if rest == [ ] then configOf loc tree byName else refuse loc (head rest);
}
