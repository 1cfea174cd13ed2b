package eval

import "nxd/pkg/internal/providers/external"

func init() { steps = append(steps, external.AddKinds) }
