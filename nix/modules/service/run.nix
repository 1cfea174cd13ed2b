# The options of what a member's `run` returns.
{ lib, nxd }:
let
  inherit (lib) types;
  inherit (nxd) optional;
  inherit (nxd.types) text;
in
{
  closure = nxd.required nxd.types.storePath "What holds the program.";
  command = optional (types.listOf text) "The program, relative to the closure, and its arguments. The default is the only program in `bin`.";
  env = optional (types.attrsOf (types.nullOr text)) "Environment variables.";
  extraPaths = optional (types.listOf nxd.types.storePath) "Further store paths to send. Those named in `command`, `env`, `health` and `unit` are found without this.";
  health = optional (import ../health.nix { inherit lib nxd; }) "A check made on the host: one of `http`, `tcp` and `command`.";
  secrets = optional
    (types.attrsOf (nxd.types.secretWith { env = optional types.str "An environment variable that also gets the value."; }))
    "Secrets, by the name of their file in `$NXD_SECRETS_DIR`.";
  type = optional (types.enum [ "daemon" "oneshot" ]) "A `daemon`, the default, keeps running. A `oneshot` job runs once for each change to it.";
  timer = optional types.str "A systemd calendar expression, which makes the service a recurring job.";
  user = optional types.str "The user to run as.";
  unit = optional (types.attrsOf (types.attrsOf (types.oneOf [ types.bool text (types.listOf text) ]))) "Extra systemd settings, by section and then by name.";
  stopTimeout = optional nxd.types.duration "How long the service may take to stop before it is killed.";
  restartWith = optional (types.listOf nxd.types.id) "Entries whose changes restart the service. For a slot, set its `restart`.";
  maxUnavailable = optional types.ints.positive "How many copies may change at once.";
}
