package builtin

import "nxd/pkg/internal/providers/tailscale"

func init() { constructors["tailscale"] = tailscale.New }
