{ lib, config, ... }:
{
  target = {
    repository = "https://git.example.org/shop.git";
    branch = "main";
    rootPath = "manifests/${config.env}";
  };
  appendNameWithEnv = true;
  bootstrapManifest.enable = true;
  presentation.argocd = {
    name = "shop-${config.env}";
    defaults.syncPolicy.autoSync = { enable = true; prune = true; };
  };

  applications.web = {
    namespace = "shop-${config.env}";
    createNamespace = true;
    argocd = {
      syncPolicy.syncOptions.serverSideApply = true;
      syncPolicy.retry = { limit = 5; backoff.duration = "10s"; };
      ignoreDifferences.Deployment = { group = "apps"; jsonPointers = [ "/spec/replicas" ]; };
    };
    resources = {
      deployments.web.spec = {
        replicas = lib.mkDefault 1;
        selector.matchLabels.app = "web";
        template.metadata.labels.app = "web";
        template.spec = {
          containers.web = {
            image = "images.example.org/shop/web:2.0";
            ports.http.containerPort = 8080;
            env.CACHE.value = "cache:6379";
            volumeMounts."/uploads".name = "uploads";
            readinessProbe.httpGet = { path = "/ready"; port = "http"; };
          };
          volumes.uploads.persistentVolumeClaim.claimName = "uploads";
        };
      };
      services.web.spec = {
        selector.app = "web";
        ports.http = { port = 80; targetPort = "http"; };
      };
      persistentVolumeClaims.uploads.spec = {
        accessModes = [ "ReadWriteMany" ];
        resources.requests.storage = "10Gi";
      };
      # Known, and validated, because an application renders its CRD.
      backups.uploads.spec = { claim = "uploads"; keep = 7; };
    };
  };

  applications.cache = {
    inherit (config.applications.web) namespace;
    helm.releases.cache = { chart = ./charts/cache; values.memory = "256Mi"; };
  };

  applications.housekeeping = {
    inherit (config.applications.web) namespace;
    kustomize.applications.cleanup.kustomization = { src = ./kustomize; path = "cleanup"; };
    yamls = [ (builtins.readFile ./crds/backup.yaml) ];
  };
}
