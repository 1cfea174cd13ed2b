# Two environments of one shop, presented to Argo CD and written to manifests/.
{
  name = "shop";

  environments.staging = {
    imports = [ ./shop.nix ];
    applications.web.resources.deployments.web.spec.template.spec.containers.web.env.LOG_LEVEL.value = "debug";
  };

  environments.prod = {
    imports = [ ./shop.nix ];
    applications.web.resources.deployments.web.spec.replicas = 3;
    # This patches what the chart renders.
    applications.cache.resources.statefulSets.cache.spec.template.spec.containers.cache.resources.limits.memory = "2Gi";
  };
}
