lib: rec {
  inherit (builtins) concatStringsSep isPath isString match replaceStrings split stringLength substring;

  concatStrings = concatStringsSep "";
  concatMapStrings = concatMapStringsSep "";
  concatMapStringsSep = separator: f: xs: concatStringsSep separator (map f xs);
  concatLines = concatMapStrings (line: line + "\n");
  optionalString = condition: text: if condition then text else "";
  stringToCharacters = text: lib.genList (i: substring i 1 text) (stringLength text);

  hasPrefix = prefix: text: substring 0 (stringLength prefix) text == prefix;
  hasSuffix = suffix: text:
    let start = stringLength text - stringLength suffix;
    in start >= 0 && substring start (stringLength suffix) text == suffix;
  hasInfix = infix: text: infix == "" || replaceStrings [ infix ] [ "" ] text != text;
  removePrefix = prefix: text:
    if hasPrefix prefix text then substring (stringLength prefix) (stringLength text) text else text;
  removeSuffix = suffix: text:
    if hasSuffix suffix text then substring 0 (stringLength text - stringLength suffix) text else text;

  # Regular expressions drop a string's context, which says what must be built.
  addContextFrom = source: text: substring 0 0 source + text;
  splitString = separator: text:
    map (addContextFrom text) (lib.filter isString (split (escapeRegex separator) (toString text)));
  trim = text:
    let found = match "[ \t\r\n]*(.*[^ \t\r\n])[ \t\r\n]*" text;
    in optionalString (found != null) (lib.head found);

  lowerChars = stringToCharacters "abcdefghijklmnopqrstuvwxyz";
  upperChars = stringToCharacters "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  toLower = replaceStrings upperChars lowerChars;
  toUpper = replaceStrings lowerChars upperChars;

  escape = characters: replaceStrings characters (map (c: "\\" + c) characters);
  escapeRegex = escape (stringToCharacters "\\[{()^$?*+|.");
  escapeShellArg = argument:
    let text = toString argument;
    in if match "[[:alnum:],._+:@%/-]+" text != null then text
    else "'${replaceStrings [ "'" ] [ "'\\''" ] text}'";
  escapeShellArgs = concatMapStringsSep " " escapeShellArg;

  toInt = text:
    if match "-?(0|[1-9][0-9]*)" (trim text) == null then throw "toInt: \"${text}\" is not an integer"
    else builtins.fromJSON (trim text);
  fixedWidthString = width: filler: text:
    if stringLength text >= width then text else fixedWidthString width filler (filler + text);
  fixedWidthNumber = width: n: fixedWidthString width "0" (toString n);
  fileContents = file: removeSuffix "\n" (builtins.readFile file);

  getName = x: if isString x then (builtins.parseDrvName x).name else x.pname or (getName x.name);
  getExe = package: getExe' package (package.meta.mainProgram or (getName package));
  getExe' = package: program: "${lib.getBin package}/bin/${program}";
  makeBinPath = packages: concatMapStringsSep ":" (p: "${lib.getBin p}/bin") (lib.remove null packages);
}
