# The same applications for two clusters that run Flux: one reads a git branch,
# the other an OCI artifact.
{
  name = "blog";

  environments.prod = {
    imports = [ ./blog.nix ];
    target = { repository = "git@git.example.org:ops/rendered.git"; branch = "prod"; };
    presentation.flux.source.secretRef = "deploy-key";
    delivery.git = { };
  };

  environments.edge = {
    imports = [ ./blog.nix ];
    target = { repository = "oci://registry.example.org/ops/blog"; branch = "edge"; };
    delivery.oci = { };
  };
}
