{ lib, nxd, ... }:
let
  inherit (lib) types;
  inherit (nxd) optional required;
in
{
  imports = [
    (nxd.kind "wsl" {
      description = "Windows hosts with WSL and OpenSSH.";
      options.ssh = required nxd.types.ssh "How to reach Windows. Distributions belong to the user that logs in.";
      toEntry = _: fields: fields // { ssh = nxd.pinned fields.ssh; };
    })

    (nxd.kind "wsl-distribution" {
      description = "WSL 2 distributions.";
      parent = "wsl";
      options = {
        name = optional nxd.types.name "Its name in WSL. The default is this resource's.";
        archive = required nxd.types.checkedFile "The root file system to import: a tar archive, plain or compressed with gzip or zstd.";
        directory = optional types.str "An existing Windows directory, in which `<name>.nxd` is made for the disk. The default is `AppData\\Local` in the user's profile.";
        defaultUser = optional types.str "The user that `wsl.exe` starts as. It is created if it is missing.";
        conf = optional (types.attrsOf (types.attrsOf (types.oneOf [ types.bool types.int types.str ]))) "Settings of `/etc/wsl.conf`, by section and key. Other lines are kept.";
        keepAlive = optional types.bool "Whether it keeps running with no terminal open, and starts with Windows. The default is true.";
        hostKey = optional nxd.types.secret "The SSH host key to put in the file system as it is imported.";
        authorizedKeys = optional (types.listOf nxd.types.publicKey) "Root's `authorized_keys`, put in the file system as it is imported: lines, or the paths of `.pub` files.";
      };
      toEntry = _: fields: fields // lib.optionalAttrs (fields ? authorizedKeys) { authorizedKeys = nxd.readKeys fields.authorizedKeys; };
    })
  ];
}
