package builtin

import "nxd/pkg/internal/providers/headscale"

func init() { constructors["headscale"] = headscale.New }
