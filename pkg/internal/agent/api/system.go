package api

import "nxd/pkg/internal/agent/activation"

// The methods of a system switch, between a machine's Begin and its Commit or
// Abort. Each gives an activation.Progress.
const (
	MethodActivate = "activate" // Activate starts an attempt
	MethodAwait    = "await"    // Attempt
	MethodConfirm  = "confirm"  // Attempt, over a new connection
)

// Activate asks for an attempt. Asking again with the same ID starts no other.
type Activate struct {
	ID    string           `json:"id"`
	Order activation.Order `json:"order"`
}

// Attempt names an attempt, and for MethodAwait the phase to wait out.
type Attempt struct {
	ID      string           `json:"id"`
	Leaving activation.Phase `json:"leaving,omitempty"`
}
