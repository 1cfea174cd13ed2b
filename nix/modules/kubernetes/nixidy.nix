# nixidy's names for an environment's options.
{ lib, config, options, ... }:
let
  forward = import ./forward.nix lib;
  leaves = names: lib.genAttrs names (_: null);
  unsupported = import ./unsupported.nix lib;
  transformer = unsupported "Charts and kustomizations are rendered after Nix has run. Patch their objects under `resources`.";

  same = leaves [ "env" "appendNameWithEnv" "applicationImports" "k8sVersion" "charts" "extraFiles" "assertions" "warnings" ] // {
    target = leaves [ "repository" "branch" "rootPath" ];
    build.revision = null;
    bootstrapManifest.enable = null;
  };
  destination = leaves [ "name" "server" ];
  appOfApps = leaves [ "name" "namespace" "project" ] // { inherit destination; };
  defaults = { inherit destination; finalizer = null; syncPolicy.autoSync = leaves [ "enable" "prune" "selfHeal" ]; };
  helm.extraOpts = null;

  inherit (config) nixidy;
  inherit (config.presentation) argocd;
in
{
  options.nixidy = forward.declare same config // {
    appOfApps = forward.declare appOfApps argocd;
    defaults = forward.declare defaults argocd.defaults // {
      helm = forward.declare helm config.defaults.helm // { inherit transformer; };
      kustomize = { inherit transformer; };
    };
    objectTransforms = transformer;
    chartsDir = unsupported "nxd downloads no charts. Set `charts` to directories, or to derivations that fetch them.";
  };

  config = lib.mkMerge [
    (forward.definitions same options.nixidy)
    {
      presentation.argocd = forward.definitions appOfApps options.nixidy.appOfApps
        // { defaults = forward.definitions defaults options.nixidy.defaults; };
      defaults.helm = forward.definitions helm options.nixidy.defaults.helm;
      assertions = builtins.deepSeq
        [ nixidy.objectTransforms nixidy.chartsDir nixidy.defaults.helm.transformer nixidy.defaults.kustomize.transformer ] [ ];
    }
  ];
}
