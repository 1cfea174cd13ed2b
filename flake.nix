{
  description = "Deployments in Nix, where what was reviewed is exactly what runs";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs = { self, nixpkgs }:
    let
      # Written on builtins, with every name spelled out: Nix looks through
      # `packages` on its way to `lib`, and that must not fetch nixpkgs.
      each = names: f: builtins.listToAttrs (map (name: { inherit name; value = f name; }) names);
      eachSystem = f: each [ "x86_64-linux" "aarch64-linux" "x86_64-darwin" "aarch64-darwin" ]
        (system: f system nixpkgs.legacyPackages.${system});
      commands = [ "eval" "plan" "approve" "apply" "verify" "journal" "agent" ];
      agents = [ "agent-linux-amd64" "agent-linux-arm64" ];
    in
    {
      lib = import ./nix/lib;
      templates = import ./nix/examples;
      checks = eachSystem (system: pkgs: import ./nix/checks { pkgs = pkgs // { inherit (self.packages.${system}) nxd; }; });

      overlays.default = final: _: { nxd = final.callPackage ./nix/package.nix { }; };

      packages = eachSystem (_: pkgs:
        let nxd = pkgs.callPackage ./nix/package.nix { version = self.shortRev or "dev"; };
        in each (commands ++ agents) (name: nxd.parts.${name}) // { inherit nxd; default = nxd; });

      apps = eachSystem (system: _: each commands
        (name: { type = "app"; program = "${self.packages.${system}.${name}}/bin/nxd-${name}"; }));

      devShells = eachSystem (_: pkgs: {
        default = pkgs.mkShell {
          packages = [ pkgs.go pkgs.gopls pkgs.golangci-lint pkgs.gnumake pkgs.jq pkgs.openssh pkgs.sops ];
          CGO_ENABLED = "0";
        };
      });
    };
}
