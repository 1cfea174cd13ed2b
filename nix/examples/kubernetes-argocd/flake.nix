{
  # Where nxd is: a git URL, a path, or this name in your flake registry.
  inputs.nxd.url = "flake:nxd";

  outputs = { nxd, ... }: {
    nxdConfigurations.prod = nxd.lib.evalConfiguration { modules = [ ./deploy.nix ]; };
  };
}
