# See docs/providers/proxmox.md.
{ config, lib, nxd, ... }:
let
  inherit (lib) types;
  inherit (nxd) optional required;

  after = nxd.afterNamed config.resources;
  holder = f: builtins.head (builtins.split "!" (f.user or f.token or ""));
  guest = after (f: {
    proxmox-pool = [ f.pool or null ];
    proxmox-storage = [ f.cloudInit.snippets or "local" ] ++ map (disk: disk.storage or null) (builtins.attrValues (f.disks or { }));
  });

  guestOptions = {
    node = required types.str "The node to create it on. A guest that has migrated is managed where it is.";
    vmid = optional types.int "Its id. The default is the next free one.";
    name = optional types.str "Its DNS name. The default is the entry's.";
    hostKey = optional nxd.types.secret "The SSH host key to stage before its first boot: an `ssh-identity`'s `privateKey`.";
    description = optional types.str "Its notes, below which nxd keeps its mark.";
    labels = optional (types.listOf types.str) "All of its Proxmox tags but `nxd`.";
    pool = optional types.str "Its pool, or empty for none.";
    cores = optional types.int "CPU cores.";
    memory = optional types.int "Memory in MiB.";
    onBoot = optional types.bool "Whether it starts with its node.";
    power = optional (types.enum [ "running" "stopped" ]) "Unset, it is started when installed and then left alone.";
    restart = optional types.bool "Whether nxd restarts it for changes that need that. The default is true.";
    nameservers = optional (types.listOf types.str) "DNS servers.";
    searchDomain = optional types.str "The DNS search domain.";
    sshKeys = optional (types.listOf types.str) "Public keys that may log in.";
    settings = optional (types.attrsOf types.str) "Further keys of its configuration, as the API writes them.";
  };
in
{
  imports = [
    (nxd.kind "proxmox" {
      description = "A Proxmox VE cluster.";
      options = nxd.http // {
        tokenId = required types.str "The API token's id, `user@realm!name`.";
        token = required nxd.types.secret "The API token's secret.";
        taskTimeout = optional nxd.types.duration "How long one of the server's tasks may take. The default is 1h.";
        nodes = optional (types.attrsOf (nxd.record { ssh = required nxd.types.ssh "How to reach the node, as root or with sudo."; })) "The nodes on which host keys are staged, by name.";
      };
      toEntry = _: fields: fields // lib.optionalAttrs (fields ? nodes) { nodes = builtins.mapAttrs (_: node: { ssh = nxd.pinned node.ssh; }) fields.nodes; };
    })
    (nxd.kind "proxmox-vm" {
      parent = "proxmox";
      description = "A virtual machine.";
      options = guestOptions // {
        image = optional nxd.types.value "The volume to import as its system disk, such as a `proxmox-image`'s `volume`.";
        template = optional types.int "Instead, the id of the template to clone.";
        linked = optional types.bool "Make a linked clone in place of a full one.";
        systemDisk = optional types.str "The slot of the disk that it is installed on. The default is `scsi0`.";
        cdrom = optional nxd.types.value "The ISO volume in `ide0`, or `none`.";
        cpu = optional types.str "The CPU type, such as `host`.";
        sockets = optional types.int "CPU sockets.";
        firmware = optional (types.enum [ "seabios" "ovmf" ]) "Its firmware. `ovmf` adds an EFI disk.";
        agent = optional types.bool "Whether it runs the QEMU guest agent.";
        cloudInit = optional (nxd.record {
          user = optional types.str "The user that gets `sshKeys`.";
          upgrade = optional types.bool "Whether packages are upgraded at first boot.";
          extraConfig = optional types.str "Further cloud-config or a script, given as vendor data. It is no place for secrets.";
          snippets = optional types.str "The storage for the host key and `extraConfig`. The default is `local`.";
        }) "Settings for cloud-init.";
        disks = optional (types.attrsOf (nxd.record {
          storage = optional types.str "Its storage. Changing this moves it.";
          size = optional types.int "Its size in GiB. It can only grow.";
          backup = optional types.bool "Whether backups include it.";
          detach = optional types.bool "Detach it. Its volume stays until the guest is removed.";
          discard = optional types.bool "Whether freed blocks are returned to the storage.";
          ssd = optional types.bool "Whether it appears as an SSD.";
        })) "Disks by slot. Other slots are left alone.";
        nics = optional (types.attrsOf (nxd.record {
          bridge = optional types.str "The bridge. A new NIC needs one.";
          mac = optional types.str "Its address. The default is random.";
          vlan = optional types.int "Its VLAN, or 0 for none.";
          mtu = optional types.int "Its MTU.";
          firewall = optional types.bool "Whether Proxmox's firewall applies.";
          ip = optional types.str "An IPv4 address with its prefix length, or `dhcp`.";
          gateway = optional types.str "The IPv4 gateway.";
          ip6 = optional types.str "An IPv6 address with its prefix length, `dhcp` or `auto`.";
          gateway6 = optional types.str "The IPv6 gateway.";
          detach = optional types.bool "Remove it.";
          model = optional (types.enum [ "virtio" "e1000" "e1000e" "rtl8139" "vmxnet3" ]) "Its model. A new NIC is `virtio`.";
        })) "Network interfaces by slot. Other slots are left alone.";
      };
      toEntry = guest;
    })
    (nxd.kind "proxmox-container" {
      parent = "proxmox";
      description = "A container.";
      options = guestOptions // {
        image = required nxd.types.value "The volume of its template, such as a `proxmox-image`'s `volume`.";
        swap = optional types.int "Swap in MiB.";
        unprivileged = optional types.bool "Whether its root is unprivileged. A new container's is.";
        nesting = optional types.bool "Whether it may nest, which systemd needs.";
        disks = optional (types.attrsOf (nxd.record {
          storage = optional types.str "Its storage. Changing this moves it.";
          size = optional types.int "Its size in GiB. It can only grow.";
          backup = optional types.bool "Whether backups include it.";
          detach = optional types.bool "Detach it. Its volume stays until the guest is removed.";
          path = optional types.str "Where a mount point appears.";
        })) "Its `rootfs` and mount points. Other slots are left alone.";
        nics = optional (types.attrsOf (nxd.record {
          bridge = optional types.str "The bridge. A new NIC needs one.";
          mac = optional types.str "Its address. The default is random.";
          vlan = optional types.int "Its VLAN, or 0 for none.";
          mtu = optional types.int "Its MTU.";
          firewall = optional types.bool "Whether Proxmox's firewall applies.";
          ip = optional types.str "An IPv4 address with its prefix length, or `dhcp`.";
          gateway = optional types.str "The IPv4 gateway.";
          ip6 = optional types.str "An IPv6 address with its prefix length, `dhcp` or `auto`.";
          gateway6 = optional types.str "The IPv6 gateway.";
          detach = optional types.bool "Remove it.";
        })) "Network interfaces by slot. Other slots are left alone.";
      };
      toEntry = guest;
    })
    (nxd.kind "proxmox-image" {
      parent = "proxmox";
      description = "A disk image, ISO or container template that a node downloads.";
      options = {
        node = required types.str "The node that downloads it.";
        storage = required types.str "The storage to keep it on.";
        url = required types.str "Where the node finds it.";
        checksum = required types.str "`sha256:` or `sha512:`, and the file's sum.";
        format = optional (types.enum [ "qcow2" "raw" "vmdk" "iso" "tar.gz" "tar.xz" "tar.zst" ]) "Its format. The default is the URL's ending.";
      };
      toEntry = after (f: { proxmox-storage = [ f.storage ]; });
    })
    (nxd.kind "proxmox-storage" {
      parent = "proxmox";
      description = "The definition of a storage.";
      options = {
        name = optional types.str "Its name on the server. The default is the entry's.";
        type = required (types.enum [ "btrfs" "cephfs" "cifs" "dir" "iscsi" "iscsidirect" "lvm" "lvmthin" "nfs" "pbs" "rbd" "zfs" "zfspool" ]) "Its type.";
        content = optional (types.listOf (types.enum [ "backup" "images" "import" "iso" "rootdir" "snippets" "vztmpl" "none" ])) "What it holds.";
        nodes = optional (types.listOf types.str) "The nodes that have it, or empty for all.";
        disable = optional types.bool "Whether it is switched off.";
        shared = optional types.bool "Whether all nodes see the same content.";
        path = optional types.str "Its directory.";
        server = optional types.str "Its NFS, SMB or backup server.";
        export = optional types.str "The NFS export.";
        share = optional types.str "The SMB share.";
        pool = optional types.str "The ZFS or Ceph pool.";
        volumeGroup = optional types.str "The LVM volume group.";
        thinPool = optional types.str "The LVM thin pool.";
        datastore = optional types.str "The backup server's datastore.";
        namespace = optional types.str "The namespace in it.";
        username = optional types.str "The user or token to log in as.";
        password = optional nxd.types.secret "Its password or secret. It is sent with each change, and never compared.";
        fingerprint = optional types.str "The backup server's certificate fingerprint.";
        settings = optional (types.attrsOf types.str) "Further keys of its configuration, as the API writes them.";
      };
    })
    (nxd.kind "proxmox-pool" {
      parent = "proxmox";
      description = "A pool of guests.";
      options = {
        name = optional types.str "Its name on the server. The default is the entry's.";
        comment = optional types.str "The comment, beside which nxd keeps its mark.";
      };
    })
    (nxd.kind "proxmox-backup-job" {
      parent = "proxmox";
      description = "A schedule on which a Proxmox VE cluster backs guests up.";
      options = {
        name = optional types.str "Its name on the server. The default is the entry's.";
        comment = optional types.str "The comment, beside which nxd keeps its mark.";
        schedule = required types.str "When it runs, such as `02:30` or `sat 03:00`.";
        storage = required types.str "Where backups go.";
        guests = optional (types.listOf nxd.types.value) "The guests' ids, as text or as their `vmid` outputs.";
        pool = optional types.str "Instead, all guests of a pool.";
        all = optional types.bool "Instead, all guests.";
        exclude = optional (types.listOf nxd.types.value) "With `all`, the guests to leave out.";
        node = optional types.str "Only the guests on this node.";
        mode = optional (types.enum [ "snapshot" "suspend" "stop" ]) "How a running guest is treated.";
        compress = optional (types.enum [ "0" "gzip" "lzo" "zstd" ]) "The compression.";
        enable = optional types.bool "Whether it runs.";
        repeatMissed = optional types.bool "Whether a missed run is made up.";
        notesTemplate = optional types.str "The notes of each backup.";
        keep = optional nxd.retention "The whole retention policy. Other backups are deleted.";
      };
      toEntry = after (f: { proxmox-storage = [ f.storage ]; proxmox-pool = [ f.pool or null ]; });
    })
    (nxd.kind "proxmox-user" {
      parent = "proxmox";
      description = "A user of a Proxmox VE cluster.";
      options = {
        name = required types.str "The user's id, `user@realm`.";
        comment = optional types.str "The comment, beside which nxd keeps its mark.";
        email = optional types.str "The address.";
        firstName = optional types.str "The first name.";
        lastName = optional types.str "The last name.";
        enable = optional types.bool "Whether the user may log in.";
        expires = optional types.str "When it stops working: a time in UTC, or `never`.";
        password = optional nxd.types.secret "The first password. An API token cannot change it later.";
        groups = optional (types.listOf types.str) "All of the user's groups, which must exist.";
      };
    })
    (nxd.kind "proxmox-acl" {
      parent = "proxmox";
      description = "The roles of one user, group or token on one path of a Proxmox VE cluster.";
      options = {
        path = required types.str "The path that the roles apply to.";
        user = optional types.str "The user who holds them.";
        group = optional types.str "Instead, a group.";
        token = optional types.str "Instead, a token, `user@realm!name`.";
        roles = required (types.listOf types.str) "All of the holder's roles on this path.";
        propagate = optional types.bool "Whether they apply below the path too. New roles do by default.";
      };
      toEntry = after (f: {
        proxmox-user = [ (holder f) ];
        proxmox-pool = [ (lib.removePrefix "/pool/" f.path) ];
        proxmox-storage = [ (lib.removePrefix "/storage/" f.path) ];
      });
    })
  ];
}
