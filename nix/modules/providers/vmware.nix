# Workstation and Fusion, and vSphere.
{ lib, nxd, ... }:
let
  inherit (lib) types;
  inherit (nxd) optional required;
  inherit (types.ints) positive;

  settings = types.attrsOf (types.oneOf [ types.str types.bool types.int ]);
  text = value: if builtins.isBool value then (if value then "TRUE" else "FALSE") else toString value;

  vm = {
    cpus = optional positive "The number of virtual processors.";
    memory = optional positive "Memory in MiB, a multiple of 4.";
    systemDisk = optional positive "The size of the system disk, in GiB.";
    disks = optional (types.attrsOf positive) "The sizes of further disks in GiB, by slot, such as `\"scsi0:1\"`.";
    guestinfo = optional settings "Values for the guest to read as `guestinfo.KEY`. An empty value drops the key.";
    cloudInit = optional
      (nxd.record {
        hostname = optional types.str "The default is the VM's name.";
        authorizedKeys = optional (types.listOf nxd.types.publicKey) "Public keys for the image's default user: lines, or the paths of `.pub` files.";
        network = optional (types.attrsOf types.anything) "A network configuration in cloud-init's version 1 or 2.";
        userData = optional types.str "A cloud-config, a script or a MIME archive. It is no place for secrets.";
      }) "What cloud-init reads from guestinfo at the first boot.";
    hostKey = optional nxd.types.secret "The SSH host key that it gets at first contact.";
    power = optional (types.enum [ "running" "stopped" ]) "Unset, it is started once installed, and then left as it is.";
    forceStop = optional types.bool "Cut the power if the guest does not shut down.";
  };

  change = name: f: fields: fields // lib.optionalAttrs (fields ? ${name}) { ${name} = f fields.${name}; };
  asText = name: change name (builtins.mapAttrs (_: text));
  toEntry = _: fields: asText "vmx" (asText "guestinfo" (change "cloudInit" (change "authorizedKeys" nxd.readKeys) fields));
in
{
  imports = [
    (nxd.kind "vmware" {
      description = "Linux hosts with VMware Workstation, and Macs with Fusion.";
      options = {
        ssh = optional nxd.types.ssh "How to reach the host. VMs run as the user that logs in.";
        local = optional types.bool "Instead of `ssh`: the host is the machine that nxd runs on.";
        product = optional (types.enum [ "workstation" "fusion" ]) "What the host has. The default is `workstation`.";
        directory = required types.str "An existing directory, which holds a directory for each VM.";
        programs = optional types.str "The directory of `vmrun` and `vmware-vdiskmanager`, if not the usual one.";
      };
      toEntry = _: fields: change "ssh" nxd.pinned (if fields.local or true then fields else removeAttrs fields [ "local" ]);
    })

    (nxd.kind "vmware-vm" {
      description = "VMs of VMware Workstation or Fusion.";
      parent = "vmware";
      inherit toEntry;
      options = vm // {
        name = optional types.str "Its name, and its directory's. The default is this resource's.";
        template = optional types.str "The VMX file to clone, in full or from the endpoint's directory.";
        snapshot = optional types.str "The template's snapshot to clone, in place of its present state.";
        linked = optional types.bool "Share the template's disks, in place of copying them.";
        guestOS = optional types.str "VMware's name for the system, such as `other6xlinux-64`. A VM with no template needs it.";
        iso = optional nxd.types.checkedFile "An image to copy to the host and put in the first optical drive.";
        vmx = optional settings "Lines of the VMX file, by key. An empty value drops the line. Other lines are kept.";
      };
    })

    (nxd.kind "vsphere" {
      description = "Datacenters of vCenter servers.";
      options = nxd.http // {
        user = required types.str "The user to log in as, such as `nxd@vsphere.local`.";
        password = required nxd.types.secret "That user's password.";
        datacenter = required types.str "The datacenter's path in the inventory.";
      };
    })

    (nxd.kind "vsphere-vm" {
      description = "vSphere VMs.";
      parent = "vsphere";
      inherit toEntry;
      options = vm // {
        name = optional types.str "Its name in vCenter. The default is this resource's.";
        template = optional types.str "The template or VM to clone, as a path among the datacenter's VMs.";
        folder = optional types.str "The VM folder to create it in. The default is the top one.";
        pool = optional types.str "The cluster, standalone host or resource pool (`CLUSTER/Resources/POOL`) to create it in.";
        datastore = optional types.str "The datastore to create it on. The default is the template's.";
      };
    })
  ];
}
