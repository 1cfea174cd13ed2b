package session

import (
	"context"

	"nxd/pkg/document"
)

// Secrets is how providers reach secret values without linking SOPS.
type Secrets interface {
	// Resolve gives a secret's value. A {from, output} reference is looked up in outputs.
	Resolve(ctx context.Context, d *document.Deployment, outputs document.Outputs, ref document.Secret) ([]byte, error)
}
