{
  description = "Deployments in Nix, where what was reviewed is exactly what runs";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs = { self, nixpkgs }:
    let
      # Written on builtins, so that using `lib` never fetches nixpkgs.
      each = names: f: builtins.listToAttrs (map (name: { inherit name; value = f name; }) names);
      eachSystem = f: each [ "x86_64-linux" "aarch64-linux" "x86_64-darwin" "aarch64-darwin" ]
        (system: f system nixpkgs.legacyPackages.${system});
    in
    {
      lib = import ./nix/lib;
      templates = import ./nix/examples;
      checks = eachSystem (_: pkgs: import ./nix/checks { inherit pkgs; });

      overlays.default = final: _: { nxd = final.callPackage ./nix/package.nix { }; };

      packages = eachSystem (_: pkgs:
        let nxd = pkgs.callPackage ./nix/package.nix { version = self.shortRev or "dev"; };
        in nxd.commands // nxd.agents // { inherit nxd; default = nxd; });

      apps = eachSystem (system: _: builtins.mapAttrs
        (name: package: { type = "app"; program = "${package}/bin/nxd-${name}"; })
        self.packages.${system}.nxd.commands);

      devShells = eachSystem (_: pkgs: {
        default = pkgs.mkShell {
          packages = [ pkgs.go pkgs.gopls pkgs.golangci-lint pkgs.gnumake pkgs.jq pkgs.openssh pkgs.sops ];
          CGO_ENABLED = "0";
        };
      });
    };
}
