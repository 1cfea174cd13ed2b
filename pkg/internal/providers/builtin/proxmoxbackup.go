package builtin

import "nxd/pkg/internal/providers/proxmoxbackup"

func init() { constructors["proxmox-backup"] = proxmoxbackup.New }
