package eval

import "nxd/pkg/internal/kubernetes"

func init() { steps = append(steps, kubernetes.Render) }
