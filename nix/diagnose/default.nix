# The two ways to evaluate modules, and how problems are written.
# A problem is { path, message, remedy }.
let
  tools = import ../lib/bundled;
in
rec {
  # Stops at the first error, as modules do.
  strict = lib: {
    inherit lib;
    guard = _: value: value;
    evalModules = request: let result = lib.evalModules request; in result // { problems = builtins.seq result.config [ ]; };
  };

  # Carries on past errors, and lists what is wrong with each evaluation's options.
  lenient = original:
    let
      unchecked = { _module.check = original.mkForce false; };
      lib = original // {
        types = original.types // { submodule = modules: original.types.submodule (original.toList modules ++ [ unchecked ]); };
      };
      inspect = import ./options.nix original guard;
      guard = fallback: value: if (builtins.tryEval (builtins.deepSeq value value)).success then value else fallback;
    in
    {
      inherit lib guard;
      evalModules = request:
        let probed = lib.evalModules (request // { modules = request.modules ++ [ inspect.probe ]; });
        in lib.evalModules (request // { modules = request.modules ++ [ unchecked ]; }) // {
          problems = inspect.problems request.prefix probed.config;
          unknown = inspect.unknown request.prefix probed.config;
        };
    };

  distinct = problems: builtins.attrValues (builtins.listToAttrs (map (p: {
    name = builtins.unsafeDiscardStringContext "${p.path} ${p.message}";
    value = p;
  }) problems));

  report = problems:
    "the configuration has problems:\n" + tools.concatMapStringsSep "\n"
      (p: "- ${p.path}: ${p.message}${tools.optionalString (p.remedy != "") "\n  ${p.remedy}"}") problems;
}
