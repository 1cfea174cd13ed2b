// Package bundle carries what an apply needs across an air gap, in one file:
// the store paths that the targets lack, the encrypted secret files and the
// agent. The plan holds a hash of each, so a bundle needs no trust of its own.
//
// The file is the format's name on a line; then parts as package pack writes
// them: the index, and each thing in the index's order; then the SHA-256 of all
// that. Nothing in it is ever used as a file name.
package bundle

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"nxd/pkg/document"
	"nxd/pkg/internal/seal"
	"nxd/pkg/internal/store"
	"nxd/pkg/internal/store/storepath"
)

const (
	formatPrefix = "nxd.bundle/"
	formatLine   = formatPrefix + "v1\n"
	// maxFile bounds a secret file or an agent, which are read into memory.
	maxFile = 256 << 20
)

// index says what a bundle holds. Every list is sorted.
type index struct {
	// Plan is the digest of the one plan that the bundle is for.
	Plan  string   `json:"plan"`
	Paths []string `json:"paths,omitempty"`
	// SecretFiles holds digests, and Agents architectures.
	SecretFiles []string `json:"secretFiles,omitempty"`
	Agents      []string `json:"agents,omitempty"`
}

// contents gives what a plan's bundle must hold.
func contents(plan *document.Plan) (index, error) {
	d := &plan.Deployment
	var paths []string
	for _, action := range plan.Actions {
		if onHost(action.Resource) && len(action.Params) > 0 {
			var params struct{ Store store.Need }
			if err := json.Unmarshal(action.Params, &params); err != nil {
				return index{}, fmt.Errorf("%s: %w", action.ID, err)
			}
			paths = append(paths, params.Store.Carried(d.Paths)...)
		}
	}
	// Other providers read their content to observe, too, so all of it goes.
	for id := range d.Entries {
		if !onHost(id) {
			facts, err := seal.Describe(d, id)
			if err != nil {
				return index{}, err
			}
			for _, path := range facts.StorePaths {
				// Content that was not built belongs to an entry outside the scope.
				if d.Paths[path].NarHash != "" {
					paths = append(paths, path)
				}
			}
		}
	}
	return index{
		Plan:        plan.Digest,
		Paths:       storepath.Union(paths),
		SecretFiles: slices.Compact(slices.Sorted(maps.Values(d.SecretFiles))),
		Agents:      slices.Sorted(maps.Keys(plan.Agents)),
	}, nil
}

func onHost(id string) bool {
	kind := document.Kind(id)
	return kind == "machine" || kind == "service"
}
