# Turns Nix values into a specification's plain data, and finds the store paths that they name.
root:
let
  lib = import ../lib/bundled;
  inherit (builtins) attrNames attrValues concatMap filter head isAttrs isList isPath isString mapAttrs storeDir;
  discard = builtins.unsafeDiscardStringContext;

  components = path: filter (part: part != "") (lib.splitString "/" path);
  between = from: to:
    if from != [ ] && to != [ ] && head from == head to then between (lib.tail from) (lib.tail to)
    else map (_: "..") from ++ to;
  storeObject = path: if lib.hasPrefix "${storeDir}/" path then lib.take (lib.length (components storeDir) + 1) (components path) else null;

  # The name that a file has from the root. This never copies it to the store.
  fileName = file:
    let
      name = discard (toString file);
      base = discard (toString root);
      steps = between (components base) (components name);
    in
    if root == null || !lib.hasPrefix "/" name || storeObject name != storeObject base then name
    else if steps == [ ] then "."
    else lib.concatStringsSep "/" steps;

  # A string's context names a derivation and an output, but not the output's path. That is
  # in the text, under the derivation's name; only if two share a name is the derivation read.
  outputPath = text: drv: output:
    let
      name = lib.removeSuffix ".drv" (lib.substring 33 255 (baseNameOf drv)) + lib.optionalString (output != "out") "-${output}";
      mentions = lib.concatLists (filter isList (builtins.split "(${storeDir}/[0-9a-z]{32}-[A-Za-z0-9+._?=-]+)" (discard text)));
      found = lib.unique (filter (path: lib.substring 33 (lib.stringLength name) (baseNameOf path) == name) mentions);
      recipe = builtins.readFile (builtins.appendContext drv { ${drv}.path = true; });
      exact = path: lib.substring 33 255 (baseNameOf path) == name;
    in
    if lib.length found == 1 && exact (head found) then head found
    else discard (head (lib.elemAt (builtins.split ''\("${lib.escapeRegex output}","(${storeDir}/[^"]+)"'' recipe) 1));
in
rec {
  compact = set: removeAttrs set (filter (name: let x = set.${name}; in x == null || x == [ ] || x == { }) (attrNames set));

  # Paths are files that stay in the repository. Derivations become their store paths.
  plain = x:
    if isAttrs x then
      if x ? outPath then "${x}" else mapAttrs (name: v: if name == "file" && isString v then fileName v else plain v) x
    else if isList x then map plain x
    else if isPath x then fileName x
    else if builtins.isFunction x then throw "An entry holds a function. Only data can be deployed."
    else x;

  # Here a path is something that a program needs, so it goes to the store.
  text = x: if isString x then x else if builtins.isInt x then toString x else if builtins.isBool x then lib.boolToString x else "${x}";
  storePath = x: if isPath x && dirOf (toString x) == storeDir then toString x else "${x}";

  health = check: compact (check // { command = lib.mapNullable (map text) (check.command or null); });
  secrets = mapAttrs (_: secret: plain (compact secret));

  # The store paths that a value's strings name, as { name = path; value = derivation or null; }.
  pathsIn = x:
    let json = builtins.toJSON x;
    in if !builtins.hasContext json then [ ]
    else lib.concatLists (lib.mapAttrsToList (path: context:
      if context ? outputs then map (output: { name = outputPath json path output; value = path; }) context.outputs
      else [{ name = path; value = null; }]) (builtins.getContext json));
  buildsIn = x: filter (path: path.value != null) (pathsIn x);
  buildsOf = closure: if closure ? drvPath then [{ name = discard closure.outPath; value = discard closure.drvPath; }] else buildsIn (storePath closure);

  # Any of these may be another entry's id.
  stringsIn = x:
    if isString x then [ (discard x) ] else if isList x then concatMap stringsIn x else if isAttrs x then concatMap stringsIn (attrValues x) else [ ];

  isName = name: builtins.match "[A-Za-z0-9_.-]+" name != null;
  machineId = name: if lib.hasInfix ":" name then name else "machine:${name}";
  builder = build: if build == null || build == "coordinator" || build == "target" then build else machineId build;
}
