# checkPlan: a derivation that fails when a configuration's plan differs from a committed file.
# It builds none of the configuration's closures, and contacts nothing.
{ pkgs
, configuration
, expected                 # The committed file. It need not exist yet.
, observed ? null          # An observation from `nxd-plan --observe`. Without one, nothing exists.
, name ? "plan"            # The check's name in the flake, for the refresh command.
, root ? dirOf expected    # Where relative file names start.
, inputs ? [ ]             # What nxd-eval must read or run, such as Helm charts and external providers.
, nxd ? pkgs.nxd or (pkgs.callPackage ../package.nix { })
}:
let
  lib = import ./bundled;
  discard = builtins.unsafeDiscardStringContext;
  base = discard (toString root);

  result = configuration.nxd.evaluate { root = base; };
  spec = if result ? problems then throw ((import ../diagnose).report result.problems) else result.spec;
  specFile = builtins.toFile "spec.json" (discard (builtins.toJSON spec));

  # A flake is in the store already. From anywhere else, only the encrypted files go there.
  inStore = builtins.match "(.*${builtins.storeDir}/[0-9a-z]{32}-[^/]*)/?(.*)" base;
  filesIn = x:
    if builtins.isList x then builtins.concatMap filesIn x
    else if builtins.isAttrs x then lib.optional (builtins.isString (x.file or null)) "${base}/${x.file}" ++ filesIn (builtins.attrValues x)
    else [ ];
  secretFiles = lib.unique (filesIn spec.entries);
  source =
    if inStore != null then "${builtins.path { name = "source"; path = /. + lib.head inStore; }}/${lib.last inStore}"
    else builtins.path { name = "source"; path = /. + base; filter = path: _: lib.any (file: lib.hasPrefix "${path}/" "${file}/") secretFiles; };

  stable = "${lib.getBin pkgs.jq}/bin/jq --sort-keys --from-file ${./stable-plan.jq}";

  snapshot = pkgs.runCommand "${name}.json" { nativeBuildInputs = [ nxd ] ++ inputs; } ''
    work=$PWD
    export HOME=$work NXD_STATE=$work/state
    cd ${source}
    nxd-eval --no-build --spec - <${specFile} >$work/deployment.json
    nxd-plan ${if observed == null then "--assume-empty" else "--observed ${observed}"} $work/deployment.json >$work/plan.json
    ${stable} $work/plan.json >$out
  '';

  file = lib.removePrefix "${if inStore == null then base else lib.head inStore}/" (discard (toString expected));
  refresh = "nix build .#checks.${pkgs.stdenv.hostPlatform.system}.${name}.snapshot && install -m 644 result ${lib.escapeShellArg file}";
in
pkgs.runCommand "check-${name}" { passthru = { inherit snapshot; }; } ''
  ${if builtins.pathExists expected then "${stable} ${expected}" else ":"} >committed
  if ! ${pkgs.diffutils}/bin/diff -u -F '^    "' --label ${lib.escapeShellArg file} --label 'the plan now' committed ${snapshot}; then
    echo
    echo 'The plan has changed. If that is intended, refresh the file and commit it:'
    printf '  %s\n' ${lib.escapeShellArg refresh}
    exit 1
  fi
  touch $out
''
