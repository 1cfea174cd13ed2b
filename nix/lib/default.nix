# nxd.lib
{
  evalConfiguration = import ./configuration.nix;
  # The subset of nixpkgs' lib that modules get when no other is passed.
  bundled = import ./bundled;
}
