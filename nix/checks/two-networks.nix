# The configuration whose plan is two-networks.json. Its packages give the same
# store paths on every system, whatever nixpkgs is pinned.
(import ../lib).evalConfiguration {
  modules = [ ../examples/two-networks/deploy.nix ];
  specialArgs.pkgs = import ../tests/packages.nix;
}
