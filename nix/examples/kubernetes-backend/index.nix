# A backend for a script that applies directories in waves. It presents the
# applications as one ConfigMap.
{ lib, ... }:
{
  presentation.backends.index = {
    perAppOptions = [{
      options.index.wave = lib.mkOption {
        type = lib.types.int;
        default = 10;
        description = "Applications of a lower wave are applied first.";
      };
    }];

    present = ctx: {
      index.namespace = "kube-system";
      index.resources.configMaps."index-${ctx.env}".data = lib.genAttrs ctx.publicApps (name:
        let app = ctx.apps.${name};
        in "${toString app.index.wave} ${ctx.helpers.pathOf app}");
    };
  };
}
