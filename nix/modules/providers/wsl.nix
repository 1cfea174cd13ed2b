{ lib, nxd, ... }:
let
  inherit (lib) types;
  inherit (nxd) optional required;

  publicKey = types.either types.str types.path;
  read = key: if builtins.isList key then map read key else if builtins.isPath key then builtins.readFile key else key;

  hop = {
    host = required types.str "A name or an IP address.";
    port = optional types.port "The SSH port. The default is 22.";
    user = optional types.str "The user to log in as. The default is the one in your ssh config.";
    hostKey = required (types.either publicKey (types.listOf publicKey)) "The pinned Ed25519 host key, or the path of its `.pub` file.";
  };
  pinned = ssh: ssh // { hostKey = read ssh.hostKey; } // lib.optionalAttrs (ssh ? jump) { jump = map pinned ssh.jump; };
in
{
  imports = [
    (nxd.kind "wsl" {
      description = "Windows hosts with WSL and OpenSSH.";
      options.ssh = required (nxd.record (hop // { jump = optional (types.listOf (nxd.record hop)) "Hosts to pass through, nearest first."; }))
        "How to reach Windows. Distributions belong to the user that logs in.";
      toEntry = _: fields: fields // { ssh = pinned fields.ssh; };
    })

    (nxd.kind "wsl-distribution" {
      description = "WSL 2 distributions.";
      parent = "wsl";
      options = {
        name = optional nxd.types.name "Its name in WSL. The default is this resource's.";
        archive = required
          (nxd.record {
            url = optional types.str "Where the machine that applies the plan downloads it.";
            file = optional nxd.types.file "A file on the machine that applies the plan.";
            sha256 = optional types.str "The checksum of the URL's or the file's content, in hexadecimal.";
            storePath = optional nxd.types.storePath "A derivation whose output is the archive.";
          }) "The root file system to import: a tar archive, plain or compressed with gzip or zstd.";
        directory = optional types.str "An existing Windows directory, in which `<name>.nxd` is made for the disk. The default is `AppData\\Local` in the user's profile.";
        defaultUser = optional types.str "The user that `wsl.exe` starts as. It is created if it is missing.";
        conf = optional (types.attrsOf (types.attrsOf (types.oneOf [ types.bool types.int types.str ]))) "Settings of `/etc/wsl.conf`, by section and key. Other lines are kept.";
        keepAlive = optional types.bool "Whether it keeps running with no terminal open, and starts with Windows. The default is true.";
        hostKey = optional nxd.types.secret "The SSH host key to put in the file system as it is imported.";
        authorizedKeys = optional (types.listOf publicKey) "Root's `authorized_keys`, put in the file system as it is imported: lines, or the paths of `.pub` files.";
      };
      toEntry = _: fields: fields // lib.optionalAttrs (fields ? authorizedKeys) { authorizedKeys = read fields.authorizedKeys; };
    })
  ];
}
