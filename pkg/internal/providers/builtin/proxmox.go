package builtin

import "nxd/pkg/internal/providers/proxmox"

func init() { constructors["proxmox"] = proxmox.New }
