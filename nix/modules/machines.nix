{ lib, nxd, ... }:
let
  inherit (lib) types;
  inherit (nxd) optional;

  hostKey = types.either types.str types.path;
  hop = {
    host = nxd.required types.str "A name or an IP address.";
    port = optional types.port "The SSH port. The default is 22.";
    user = optional types.str "The user to log in as. The default is the one in your ssh config, or root.";
    hostKey = optional (types.either hostKey (types.listOf hostKey)) "The pinned Ed25519 host key, or the path of its `.pub` file. A list during a rotation.";
  };

  ssh = nxd.record (hop // {
    jump = optional (types.listOf (types.either nxd.types.name (nxd.record hop)))
      "Hosts to pass through, nearest first: a machine's name, or `{ host, port, user, hostKey }`.";
    sudo = optional types.bool "Whether a user other than root works through sudo. The default is true.";
  });

  secret = nxd.types.secretWith {
    path = optional types.str "Where the secret appears on the machine.";
    owner = optional types.str "The user who owns it.";
    group = optional types.str "The group that owns it.";
    mode = optional types.str "Its permissions in octal, such as `\"0440\"`.";
  };

  # Checking more than this would evaluate the system.
  system = lib.mkOptionType {
    name = "nxdSystem";
    description = "NixOS configuration, its toplevel, or a store path";
    merge = lib.mergeOneOption;
  };

  machine = nxd.ownership // {
    ssh = optional ssh "How to reach the machine.";
    local = optional types.bool "Whether this is the machine that nxd runs on, reached without SSH.";
    address = optional types.str "The address that services reach it at. Service modules see `ssh.host` by default, or 127.0.0.1 on a local machine.";
    tags = nxd.withDefault (types.listOf nxd.types.name) [ ] "Names to place members by, and to select the machine by as `@tag`.";
    dependsOn = optional (types.listOf types.str) "Machines, by name, and other entries, by id, that come first.";
    guest = optional nxd.types.id "The provider resource that this machine runs in.";

    stateDir = optional types.str "Where the agent keeps its records and the services' data. The default is `/var/lib/nxd`.";
    supervisor = optional (types.enum [ "auto" "systemd" "process" ]) "What runs the services. The default, `auto`, is systemd where it is running.";
    keepGenerations = optional types.ints.positive "How many generations of each entry the host keeps.";
    platform = optional types.str "The Nix system that its closures are for, such as `x86_64-linux`. The default is that of `system`.";
    build = optional types.str "Where its closures are built: `coordinator` (the default), `target`, or a machine's name.";

    system = optional system "The NixOS system to run. A machine without one is any Linux.";
    activation = optional (types.enum [ "switch" "boot" "test" ]) "How a new system is activated. The default is `switch`.";
    reboot = optional (types.enum [ "never" "if-needed" "always" ]) "When to reboot after a new system. The default is `never`.";
    switchTimeout = optional nxd.types.duration "How long `switch-to-configuration` may run before the host goes back. The default is 15m.";
    confirmTimeout = optional nxd.types.duration "How long a new system may stay unconfirmed before the host goes back.";
    rebootTimeout = optional nxd.types.duration "How long the machine may take to answer after a reboot or its first boot.";
    maxUnavailable = optional (types.attrsOf types.ints.positive) "By tag, how many machines may switch at once.";
    continueOnFailure = optional types.bool "Whether other systems may still switch after this one fails.";

    health = optional (import ./health.nix { inherit lib nxd; }) "A check of the whole machine, made on it: one of `http`, `tcp` and `command`. A store path in it must be part of `system`.";
    secrets = optional (types.attrsOf secret) "Secrets that belong to the machine.";
  };
in
{
  options.machines = nxd.withDefault (types.attrsOf (nxd.record machine)) { } "The hosts. Each becomes the entry `machine:<name>`.";
}
