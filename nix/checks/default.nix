# The flake's checks.
{ pkgs }:
let
  nxd = import ../lib;
  verdict = name: tests: pkgs.runCommand "nxd-${name}" { } (builtins.seq tests.passed "touch $out");
in
{
  bundled-lib = verdict "bundled-lib" (import ../tests { lib = nxd.bundled; });
  nixpkgs-lib = verdict "nixpkgs-lib" (import ../tests { inherit (pkgs) lib; });

  plan = nxd.checkPlan {
    inherit pkgs;
    expected = ./two-networks.json;
    configuration = import ./two-networks.nix;
  };
}
