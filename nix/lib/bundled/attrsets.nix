lib: rec {
  inherit (builtins)
    attrNames attrValues catAttrs getAttr hasAttr intersectAttrs isAttrs listToAttrs mapAttrs
    removeAttrs zipAttrsWith;

  isDerivation = x: x.type or null == "derivation";
  nameValuePair = name: value: { inherit name value; };
  optionalAttrs = condition: set: if condition then set else { };
  genAttrs = names: f: listToAttrs (map (name: { inherit name; value = f name; }) names);
  getAttrs = names: set: genAttrs names (name: set.${name});
  mapAttrsToList = f: set: attrValues (mapAttrs f set);
  attrsToList = mapAttrsToList nameValuePair;
  mapAttrs' = f: set: listToAttrs (mapAttrsToList f set);
  mergeAttrsList = zipAttrsWith (_: lib.last);
  concatMapAttrs = f: set: mergeAttrsList (mapAttrsToList f set);
  foldlAttrs = f: start: set: lib.foldl' (acc: name: f acc name set.${name}) start (attrNames set);
  filterAttrs = keep: set: removeAttrs set (lib.filter (name: !keep name set.${name}) (attrNames set));
  filterAttrsRecursive = keep: set:
    mapAttrs (_: x: if isAttrs x then filterAttrsRecursive keep x else x) (filterAttrs keep set);

  mapAttrsRecursive = mapAttrsRecursiveCond (_: true);
  mapAttrsRecursiveCond = descend: f:
    let
      at = path: mapAttrs (name: x: (if isAttrs x && descend x then at else f) (path ++ [ name ]) x);
    in
    at [ ];

  recursiveUpdate = left: right:
    left // mapAttrs (name: x:
      if isAttrs x && isAttrs (left.${name} or null) then recursiveUpdate left.${name} x else x) right;

  hasAttrByPath = path: set:
    path == [ ] || (set ? ${lib.head path} && hasAttrByPath (lib.tail path) set.${lib.head path});
  attrByPath = path: default: set:
    if hasAttrByPath path set then lib.foldl' (x: name: x.${name}) set path else default;
  getAttrFromPath = path: attrByPath path (abort "there is no attribute ${lib.showOption path}");
  setAttrByPath = path: value:
    if path == [ ] then value else { ${lib.head path} = setAttrByPath (lib.tail path) value; };

  getOutput = output: package: if package.outputSpecified or false then package else package.${output} or package.out or package;
  getBin = getOutput "bin";
  getLib = getOutput "lib";
}
