{ lib, nxd, ... }:
let
  inherit (lib) types;
  inherit (nxd) optional required;
  inherit (nxd.types) file name;

  machine = optional name "The machine's name. The default is this resource's name.";
  onMachine = resource: fields: removeAttrs fields [ "machine" ] // { provider = "machine:${fields.machine or resource}"; };
in
{
  imports = [
    (nxd.kind "ssh-identity" {
      description = "Ed25519 SSH host keys, kept in the repository.";
      options = {
        privateKey = required nxd.types.secretSink "Where the private key is kept.";
        publicKeyFile = required file "Where the public key is written, for a machine to pin.";
        ageRecipientFile = optional file "Where to write the key's age recipient.";
        import = optional
          (nxd.record {
            file = optional types.str "A private key file on the machine that applies the plan.";
            machine = optional name "The machine whose present host key to take.";
            path = optional types.str "The key's file on that machine. The default is `/etc/ssh/ssh_host_ed25519_key`.";
          }) "An existing key to take in place of generating one.";
      };
      toEntry = _: fields: fields // lib.optionalAttrs (fields ? import.machine) {
        import = fields.import // { machine = "machine:${fields.import.machine}"; };
      };
    })

    (nxd.kind "ssh-host-key" {
      description = "The host key that a live machine serves. Naming another identity rotates it.";
      options = {
        inherit machine;
        identity = required name "The name of the `ssh-identity` to serve.";
        path = optional types.str "The file that sshd reads the key from. The default is `/etc/ssh/ssh_host_ed25519_key`.";
        secretFiles = optional (types.listOf file) "SOPS files that the old key must no longer be a recipient of, beyond those that the deployment names.";
      };
      toEntry = resource: fields: removeAttrs (onMachine resource fields) [ "identity" ] // {
        hostKey = { from = "ssh-identity:${fields.identity}"; output = "privateKey"; };
      };
    })

    (nxd.kind "ssh-authorized-keys" {
      description = "Lines in a user's `authorized_keys` file. Other lines are left as they are.";
      options = {
        inherit machine;
        user = required types.str "The user that the keys log in as.";
        keys = required (types.listOf (types.either types.str types.path)) "Lines, or the paths of `.pub` files.";
        file = optional types.str "The file on the machine, if not `.ssh/authorized_keys` in the user's home.";
      };
      toEntry = resource: fields: onMachine resource fields // {
        keys = map (key: if builtins.isPath key then builtins.readFile key else key) fields.keys;
      };
    })
  ];
}
