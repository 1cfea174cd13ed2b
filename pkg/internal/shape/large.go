package shape

import (
	"errors"
	"maps"
	"runtime"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"golang.org/x/sync/errgroup"

	"nxd/pkg/internal/canon"
)

// piece is about how much text is held as a tree at once.
const piece = 64 << 10

// CheckText is Check for canonical text. A large document that is valid is
// checked in pieces, on every processor, and never held as one tree.
func (s Schema) CheckText(canonical []byte) []Problem {
	if len(canonical) > piece {
		var pieces errgroup.Group
		pieces.SetLimit(runtime.GOMAXPROCS(0))
		split(&pieces, s.Schema, canonical)
		if pieces.Wait() == nil {
			return nil
		}
	}
	return s.Check(canon.Tree(canonical))
}

// split relies on what the formats' schemas have in common: an object is either
// a record of named fields, or a table whose members do not constrain each other.
func split(pieces *errgroup.Group, s *jsonschema.Schema, text []byte) {
	for s.Ref != nil {
		s = s.Ref
	}
	switch {
	case len(text) <= piece || text[0] != '{' && text[0] != '[':
		pieces.Go(func() error { return s.Validate(canon.Tree(text)) })
	case strings.HasSuffix(s.Location, "/$defs/entries") && text[0] == '{':
		// All that this schema asks of an entry is to be an object. Its kind's does the rest.
		pieces.Go(func() error {
			for entry := range canon.Parts(text) {
				if entry.Value[0] != '{' {
					return errors.New("not an object")
				}
			}
			return nil
		})
	case len(s.Properties) > 0 && text[0] == '{':
		splitRecord(pieces, s, text)
	default:
		splitTable(pieces, s, text)
	}
}

func splitRecord(pieces *errgroup.Group, s *jsonschema.Schema, text []byte) {
	outline, names := *s, map[string]any{}
	outline.Properties = maps.Clone(s.Properties)
	for part := range canon.Parts(text) {
		name := part.Name()
		if names[name] = nil; s.Properties[name] != nil {
			split(pieces, s.Properties[name], part.Value)
			outline.Properties[name] = &jsonschema.Schema{Always: new(true)}
		}
	}
	pieces.Go(func() error { return outline.Validate(names) })
}

func splitTable(pieces *errgroup.Group, s *jsonschema.Schema, text []byte) {
	start, last := 1, len(text)-1
	for part := range canon.Parts(text) {
		if part.End-start >= piece || part.End == last {
			run := text[start:part.End]
			pieces.Go(func() error { return s.Validate(canon.Tree(append(append([]byte{text[0]}, run...), text[last]))) })
			start = part.End + 1
		}
	}
}
