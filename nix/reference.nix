# The text of docs/options.md, from the modules' declarations. `make reference` writes it.
let
  lib = import ./lib/bundled;
  nxd = import ./lib/declare.nix lib;
  inherit (builtins) attrNames concatLists concatMap filter;

  optionsOf = modules: removeAttrs (lib.evalModules { inherit modules; specialArgs = { inherit nxd; }; }).options [ "_module" ];
  deployment = optionsOf [ ./modules ];
  below = type:
    let inner = type.nestedTypes;
    in if type.name == "submodule" then [{ steps = [ ]; options = removeAttrs (type.getSubOptions [ ]) [ "_module" ]; }]
    else concatMap (step: map (found: found // { steps = step.steps ++ found.steps; }) (below step.type)) (
      if type.name == "either" then [{ steps = [ ]; type = inner.left; } { steps = [ ]; type = inner.right; }]
      else lib.optional (inner ? elemType) {
        type = inner.elemType;
        steps = { attrsOf = [ "<name>" ]; lazyAttrsOf = [ "<name>" ]; listOf = [ "*" ]; }.${type.name} or [ ];
      });

  # Shapes that many options share are described once.
  shapes = { secret = nxd.types.secret; "secret sink" = nxd.types.secretSink; };
  shapeOf = type: lib.findFirst (name: map (found: attrNames found.options) (below type) == [ (attrNames (lib.head (below shapes.${name})).options) ]) null (attrNames shapes);

  # An option whose default is null is simply unset, so "null or" says nothing.
  typeName = type: builtins.replaceStrings [ "submodule" ] [ (lib.defaultTo "record" (shapeOf type)) ] (lib.removePrefix "null or " type.description);
  default = option:
    if option ? defaultText then "`${option.defaultText.text or option.defaultText}`"
    else if !option ? default then lib.optionalString (!option.type.emptyValue ? value) "required"
    else if lib.elem option.default [ null [ ] { } ] then ""
    else "`${builtins.toJSON option.default}`";
  cell = text: builtins.replaceStrings [ "\n" "|" ] [ " " "\\|" ] (lib.trim text);

  rows = path: tree: concatLists (lib.mapAttrsToList (name: node:
    let here = path ++ [ name ];
    in if !lib.isOption node then rows here node
    else if node.internal or false || node.visible or true == false || node.nxdShared or false then [ ]
    else [ "| `${lib.showOption here}` | ${cell (typeName node.type)} | ${cell (default node)} | ${cell (node.description or (throw "${lib.showOption here} has no description"))} |" ]
      ++ lib.optionals (shapeOf node.type == null) (concatMap (found: rows (here ++ found.steps) found.options) (below node.type))) tree);

  section = title: introduction: tree: ''

    ## ${title}

    ${lib.trim introduction}
  '' + lib.optionalString (rows [ ] tree != [ ]) ''

    | Option | Type | Default | Description |
    |---|---|---|---|
    ${lib.concatStringsSep "\n" (rows [ ] tree)}
  '';
  collection = path: option: section "`${path}.<name>`" option.description (lib.head (below option.type)).options;

  isCollection = node: lib.isOption node && map (found: found.steps) (below node.type) == [ [ "<name>" ] ];
  general = lib.filterAttrs (_: node: !isCollection node) (removeAttrs deployment [ "resources" ]);
  others = filter (name: isCollection deployment.${name}) (attrNames (removeAttrs deployment [ "machines" "instances" ]));
  anyKind = (lib.head (below (optionsOf [ (nxd.kind "kind" { parent = "<kind>"; description = ""; options = { }; }) ]).resources.kind.type)).options;
in
lib.concatStrings ([
  ''
    # Options

    `make reference` generates this page from the modules. [Nix modules](nix.md) explains how the options
    work together. An option with no default shown is unset, or empty.
  ''
  (section "The deployment" "Options at the top of a configuration." general)
  (collection "machines" deployment.machines)
  (collection "instances" deployment.instances)
  (section "Service modules" "Options of the module that an instance names." (optionsOf [ ./modules/service/members.nix ]))
  (section "What `run` returns" "One copy of a member." (import ./modules/service/run.nix { inherit lib nxd; }))
  (section "Secret" "A reference to a secret: `file` and `key`, or `from` and `output`." (lib.head (below shapes.secret)).options)
  (section "Secret sink" "Where a provider saves a secret that it creates." (lib.head (below shapes."secret sink")).options)
] ++ map (name: collection name deployment.${name}) others ++ [
  (section "Every resource" "`resources.<kind>.<name>` becomes the entry `<kind>:<name>`. Every kind has these options, and `provider` if it lives behind an endpoint."
    (builtins.mapAttrs (_: option: option // { nxdShared = false; }) anyKind))
] ++ lib.mapAttrsToList (kind: collection "resources.${kind}") (deployment.resources or { }))
