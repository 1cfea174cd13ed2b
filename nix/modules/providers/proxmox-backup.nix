# See docs/providers/proxmox-backup.md.
{ config, lib, nxd, ... }:
let
  inherit (lib) types;
  inherit (nxd) optional required;

  after = nxd.afterNamed config.resources;
  holder = f: builtins.head (builtins.split "!" (f.user or f.token or ""));
  job = after (f: { proxmox-backup-datastore = [ f.datastore ]; proxmox-backup-remote = [ f.remote or null ]; });
in
{
  imports = [
    (nxd.kind "proxmox-backup" {
      description = "A Proxmox Backup Server.";
      options = nxd.http // {
        tokenId = required types.str "The API token's id, `user@realm!name`.";
        token = required nxd.types.secret "The API token's secret.";
        taskTimeout = optional nxd.types.duration "How long one of the server's tasks may take. The default is 1h.";
      };
    })
    (nxd.kind "proxmox-backup-datastore" {
      parent = "proxmox-backup";
      description = "A datastore.";
      options = {
        name = optional types.str "Its name on the server. The default is the entry's.";
        comment = optional types.str "The comment, beside which nxd keeps its mark.";
        path = required types.str "Its directory.";
        reuse = optional types.bool "Take in the backups that the directory already holds.";
        gcSchedule = optional types.str "When garbage is collected.";
        verifyNew = optional types.bool "Whether each new backup is verified.";
      };
    })
    (nxd.kind "proxmox-backup-prune-job" {
      parent = "proxmox-backup";
      description = "A schedule on which old backups are deleted.";
      options = {
        name = optional types.str "Its name on the server. The default is the entry's.";
        comment = optional types.str "The comment, beside which nxd keeps its mark.";
        datastore = required types.str "The local datastore.";
        schedule = required types.str "When it runs, such as `daily`.";
        namespace = optional types.str "The local namespace.";
        maxDepth = optional types.int "How many levels of namespaces below it are included.";
        keep = required nxd.retention "The whole retention policy. Other backups are deleted.";
        disable = optional types.bool "Whether it is switched off.";
      };
      toEntry = job;
    })
    (nxd.kind "proxmox-backup-verify-job" {
      parent = "proxmox-backup";
      description = "A schedule on which backups are verified.";
      options = {
        name = optional types.str "Its name on the server. The default is the entry's.";
        comment = optional types.str "The comment, beside which nxd keeps its mark.";
        datastore = required types.str "The local datastore.";
        schedule = optional types.str "When it runs, such as `daily`.";
        namespace = optional types.str "The local namespace.";
        maxDepth = optional types.int "How many levels of namespaces below it are included.";
        ignoreVerified = optional types.bool "Whether verified backups are skipped.";
        outdatedAfter = optional types.int "After how many days they are verified again.";
      };
      toEntry = job;
    })
    (nxd.kind "proxmox-backup-sync-job" {
      parent = "proxmox-backup";
      description = "A schedule on which backups are copied between datastores.";
      options = {
        name = optional types.str "Its name on the server. The default is the entry's.";
        comment = optional types.str "The comment, beside which nxd keeps its mark.";
        datastore = required types.str "The local datastore.";
        schedule = optional types.str "When it runs, such as `daily`.";
        namespace = optional types.str "The local namespace.";
        maxDepth = optional types.int "How many levels of namespaces below it are included.";
        remote = optional types.str "The remote. Without one, the other datastore is on this server.";
        remoteDatastore = required types.str "The other datastore.";
        remoteNamespace = optional types.str "The namespace in it.";
        direction = optional (types.enum [ "pull" "push" ]) "Which way backups go. A new job pulls.";
        owner = optional types.str "The local user or token that owns the copies.";
        removeVanished = optional types.bool "Whether copies are deleted once their source is gone.";
        groupFilter = optional (types.listOf types.str) "Filters, such as `type:vm`.";
        transferLast = optional types.int "Copy only this many of each group's latest backups.";
      };
      toEntry = job;
    })
    (nxd.kind "proxmox-backup-remote" {
      parent = "proxmox-backup";
      description = "Another backup server, for sync jobs.";
      options = {
        name = optional types.str "Its name on the server. The default is the entry's.";
        comment = optional types.str "The comment, beside which nxd keeps its mark.";
        host = required types.str "Its name or address.";
        port = optional types.int "Its port.";
        authId = required types.str "The user or token to log in as.";
        password = required nxd.types.secret "The password or the token's secret.";
        fingerprint = optional types.str "Its certificate's fingerprint.";
      };
    })
    (nxd.kind "proxmox-backup-user" {
      parent = "proxmox-backup";
      description = "A user of a Proxmox Backup Server.";
      options = {
        name = required types.str "The user's id, `user@realm`.";
        comment = optional types.str "The comment, beside which nxd keeps its mark.";
        email = optional types.str "The address.";
        firstName = optional types.str "The first name.";
        lastName = optional types.str "The last name.";
        enable = optional types.bool "Whether the user may log in.";
        expires = optional types.str "When it stops working: a time in UTC, or `never`.";
        password = optional nxd.types.secret "The first password. An API token cannot change it later.";
      };
    })
    (nxd.kind "proxmox-backup-token" {
      parent = "proxmox-backup";
      description = "An API token. Its secret is the output `secret`.";
      options = {
        name = optional types.str "Its name on the server. The default is the entry's.";
        user = required types.str "The user that it belongs to.";
        comment = optional types.str "The comment, beside which nxd keeps its mark.";
        enable = optional types.bool "Whether it works.";
        expires = optional types.str "When it stops working: a time in UTC, or `never`.";
        saveTo = required nxd.types.secretSink "Where its secret is saved.";
      };
      toEntry = after (f: { proxmox-backup-user = [ f.user ]; });
    })
    (nxd.kind "proxmox-backup-acl" {
      parent = "proxmox-backup";
      description = "The roles of one user or token on one path of a Proxmox Backup Server.";
      options = {
        path = required types.str "The path that the roles apply to.";
        user = optional types.str "The user who holds them.";
        token = optional types.str "Instead, a token, `user@realm!name`.";
        roles = required (types.listOf types.str) "All of the holder's roles on this path.";
        propagate = optional types.bool "Whether they apply below the path too. New roles do by default.";
      };
      toEntry = after (f: {
        proxmox-backup-user = [ (holder f) ];
        proxmox-backup-token = [ (lib.last (builtins.split "!" (f.token or ""))) ];
        proxmox-backup-datastore = [ (lib.removePrefix "/datastore/" f.path) ];
      });
    })
  ];
}
