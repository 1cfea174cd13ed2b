# An environment that is presented by a backend of its own.
{
  name = "tools";

  environments.prod = {
    imports = [ ./index.nix ];
    presentation.backend = "index";
    target.rootPath = "manifests";

    applications.accounts = {
      namespace = "default";
      index.wave = 1;
      resources.serviceAccounts.runner = { };
    };
    applications.settings = {
      namespace = "default";
      resources.configMaps.runner.data.region = "north";
    };
  };
}
