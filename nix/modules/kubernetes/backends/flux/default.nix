# The Flux backend.
{ lib, nxd, config, ... }:
let
  inherit (lib) types;
  inherit (nxd) optional withDefault;
  settings = config.presentation.flux;

  reconciling = defaults: {
    interval = withDefault nxd.types.duration defaults.interval "How often Flux reconciles it.";
    prune = withDefault types.bool defaults.prune "Delete objects that are no longer rendered.";
  };
  source = kind: { group = "source.toolkit.fluxcd.io"; version = "v1"; inherit kind; };
in
{
  options.presentation.flux = {
    name = withDefault types.str "apps" "The name of the source, of the root Kustomization, and of the application that holds them.";
    namespace = withDefault types.str "flux-system" "The namespace of Flux's objects.";
    source = {
      interval = withDefault nxd.types.duration "1m" "How often Flux looks for new files.";
      secretRef = optional types.str "The Secret with the repository's credentials.";
    };
    defaults = reconciling { interval = "10m"; prune = true; };
  };

  config.presentation.backends.flux = {
    perAppOptions = [{
      options.flux = reconciling settings.defaults // {
        path = optional types.str "The directory that Flux applies. The default is where the application is rendered.";
        dependsOn = withDefault (types.listOf types.str) [ ] "Applications that must be ready first.";
      };
    }];
    typeImports = [{
      types = {
        gitRepositories = source "GitRepository";
        ociRepositories = source "OCIRepository";
        kustomizations = { group = "kustomize.toolkit.fluxcd.io"; version = "v1"; kind = "Kustomization"; };
      };
    }];
    present = import ./present.nix settings;
    bootstrapFile = "bootstrap.yaml";
  };
}
