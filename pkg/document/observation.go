package document

import "encoding/json"

// Observation is the live state of a deployment's targets.
type Observation struct {
	Format string `json:"format"`
	// Name is the deployment's name.
	Name string `json:"name"`
	// Covers lists the entries that were really read. One that is covered and
	// has no resource does not exist.
	Covers    []string            `json:"covers"`
	Resources map[string]Resource `json:"resources"`
	// Unreachable says why each machine or endpoint could not be read.
	Unreachable map[string]string `json:"unreachable,omitempty"`
}

// Resource is what was found under one entry id. It may be an entry that the
// deployment no longer has, or the record that a removed one left.
type Resource struct {
	// Version is opaque and never empty, and changes whenever the resource does
	// in a way that should make a plan stale.
	Version string `json:"version"`
	// WrittenBy is the digest of the plan that last wrote the resource, or a
	// prefix of it of at least 23 characters, where the mark has room for it.
	WrittenBy string `json:"writtenBy,omitempty"`
	// Earlier lists plans that wrote it before, which tells a replay from other staleness.
	Earlier []string `json:"earlier,omitempty"`
	// Provider names the provider that read it. The engine fills it in.
	Provider string `json:"provider,omitempty"`
	// Parent is the endpoint that it was found behind.
	Parent string `json:"parent,omitempty"`
	// DependsOn holds the ids that it depended on when it was written, which
	// orders the removal of entries that the deployment no longer has.
	DependsOn []string          `json:"dependsOn,omitempty"`
	Deployed  *Provenance       `json:"deployed,omitempty"`
	Outputs   map[string]Output `json:"outputs,omitempty"`
	// State is the provider's own description. It never holds a secret.
	State json.RawMessage `json:"state,omitempty"`
}

// Provenance says who deployed something, and from what.
type Provenance struct {
	// By holds the principals who approved the plan.
	By  []string `json:"by,omitempty"`
	Run string   `json:"run,omitempty"`
	// At is RFC 3339 in UTC.
	At     string  `json:"at,omitempty"`
	Source *Source `json:"source,omitempty"`
}

// Vacant is the Version of a resource that does not exist yet, but about which
// something is known, such as a machine that nxd has never written to. It meets
// an empty expectation.
const Vacant = "vacant"
