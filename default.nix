# nxd without flakes. `lib` needs no nixpkgs; the packages use the pinned one
# unless another is given.
{ pkgs ?
  let pin = (builtins.fromJSON (builtins.readFile ./flake.lock)).nodes.nixpkgs.locked;
  in import (builtins.fetchTarball {
    url = "https://github.com/${pin.owner}/${pin.repo}/archive/${pin.rev}.tar.gz";
    sha256 = pin.narHash;
  }) { }
}:
{
  lib = import ./nix/lib;
  overlay = final: _: { nxd = final.callPackage ./nix/package.nix { }; };
  nxd = pkgs.callPackage ./nix/package.nix { };
}
