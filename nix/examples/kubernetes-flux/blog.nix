{
  presentation.backend = "flux";
  bootstrapManifest.enable = true;

  applications.base = {
    namespace = "blog";
    createNamespace = true;
    flux.prune = false;
    resources.networkPolicies.web-only.spec = {
      podSelector = { };
      ingress = [{ ports = [{ port = 8080; }]; }];
    };
  };

  applications.blog = {
    flux = { interval = "5m"; dependsOn = [ "base" ]; };
    resources.deployments.blog.spec = {
      selector.matchLabels.app = "blog";
      template.metadata.labels.app = "blog";
      template.spec.containers.blog.image = "images.example.org/blog:5";
    };
  };

  # What a backend presents is ordinary configuration, open to more fields.
  applications.apps.resources.kustomizations.blog.spec.wait = true;
}
