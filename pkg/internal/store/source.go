package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"nxd/pkg/document"
	"nxd/pkg/internal/fault"
	"nxd/pkg/internal/nar"
	"nxd/pkg/internal/session"
	"nxd/pkg/internal/store/nixstore"
	"nxd/pkg/internal/store/pack"
	"nxd/pkg/internal/store/storepath"
)

// Source finds the bytes of store paths. It reads, checks and compresses each
// path once, however many hosts it goes to.
type Source struct {
	nix   *nixstore.Store
	spool *spool
	// bundle is the name of the bundle that the command was given, if any.
	bundle string

	parts       once[Part] // by path and hash
	differences once[Part] // by path, hash and the base's signature
	builds      once[[]storepath.Info]
	extracted   once[string]
	caches      once[*nixstore.Store]
	turns       once[*sync.Mutex] // by host

	mu       sync.Mutex
	cleanups []func()
}

// Of gives the command's one Source.
func Of(s *session.Session) *Source {
	return session.Shared(s, func() *Source {
		return &Source{nix: &nixstore.Store{}, spool: newSpool(string(s.State)), bundle: s.Bundle}
	})
}

// Close removes everything that was staged.
func (s *Source) Close() error {
	for _, cleanup := range s.cleanups {
		cleanup()
	}
	s.nix.Close()
	s.spool.close()
	return nil
}

func (s *Source) onClose(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

func partKey(info storepath.Info) string { return info.Path + " " + info.NarHash }

// Supply hands over a path's archive, which the caller has checked against the hash.
func (s *Source) Supply(info storepath.Info, part Part) {
	_, _ = s.parts.do(partKey(info), func() (Part, error) { return part, nil })
}

// Parts gives each path's archive, checked against the deployment's hash.
func (s *Source) Parts(ctx context.Context, d *document.Deployment, paths []string) ([]Part, error) {
	return s.gather(ctx, describe(d.Paths, paths), d.Caches)
}

func (s *Source) gather(ctx context.Context, infos []storepath.Info, caches []string) ([]Part, error) {
	parts := make([]Part, len(infos))
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(pack.Workers())
	for i, info := range infos {
		group.Go(func() (err error) {
			if inner.Err() == nil {
				parts[i], err = s.parts.do(partKey(info), func() (Part, error) { return s.find(ctx, info, caches) })
			}
			return err
		})
	}
	return parts, errors.Join(group.Wait(), ctx.Err())
}

// origin is one place that may have a path. dump gives fs.ErrNotExist if it does not.
type origin struct {
	name string
	dump func(io.Writer) error
}

func (s *Source) origins(ctx context.Context, path string, caches []string) []origin {
	const here = "this machine's store"
	// Reading the files directly is faster, and as safe since the hash decides.
	// A store whose files are elsewhere is read through Nix.
	origins := []origin{{here, func(w io.Writer) error { return nar.Dump(w, storeRoot()+path) }}}
	if !s.nix.Installed() {
		return origins
	}
	through := func(nix *nixstore.Store, w io.Writer) error {
		if missing, err := lacking(ctx, nix, []string{path}); err != nil {
			return err
		} else if len(missing) > 0 {
			return fs.ErrNotExist
		}
		return nix.Dump(ctx, w, path)
	}
	origins = append(origins, origin{here, func(w io.Writer) error { return through(s.nix, w) }})
	// Behind an air gap there is no cache to wait for.
	if s.bundle != "" {
		return origins
	}
	for _, uri := range caches {
		origins = append(origins, origin{uri, func(w io.Writer) error { return through(s.cache(uri), w) }})
	}
	if isDerivation(path) {
		return origins // realising it would build it
	}
	return append(origins, origin{here, func(w io.Writer) error {
		if s.nix.Realise(ctx, []string{path}, nil, nil) != nil {
			return fs.ErrNotExist
		}
		return through(s.nix, w)
	}})
}

// storeRoot gives the directory that a private store keeps its nix/store in.
func storeRoot() string {
	if remote := os.Getenv("NIX_REMOTE"); filepath.IsAbs(remote) {
		return remote
	}
	return ""
}

// cache opens a binary cache as a store of its own. That needs no signatures
// and no trust from a Nix daemon: the plan's hash is the authority.
func (s *Source) cache(uri string) *nixstore.Store {
	cache, _ := s.caches.do(uri, func() (*nixstore.Store, error) {
		cache := &nixstore.Store{URI: uri}
		s.onClose(cache.Close)
		return cache, nil
	})
	return cache
}

type wrongHash struct{ found string }

func (e *wrongHash) Error() string { return "has the hash " + e.found }

// find takes a path from the first origin that has the right bytes.
func (s *Source) find(ctx context.Context, info storepath.Info, caches []string) (Part, error) {
	if err := storepath.Check(info.Path); err != nil {
		return Part{}, fault.Inputf("paths: %w", err)
	}
	if info.NarHash == "" {
		return Part{}, fault.Inputf("%s: the deployment has no hash and no derivation for it, and the host does not hold it", info.Path).
			Next("run nxd-eval again, without --no-build and with this entry selected")
	}
	var mismatch error
	var failures []string
	for _, from := range s.origins(ctx, info.Path, caches) {
		part, err := s.spool.add(ctx, func(w io.Writer) error {
			return pack.Write(w, func(w io.Writer) error { return checked(info, w, from.dump) })
		})
		if _, full := errors.AsType[*spoolError](err); err == nil || full || ctx.Err() != nil {
			return part, err
		}
		if _, wrong := errors.AsType[*wrongHash](err); wrong && mismatch == nil {
			mismatch = fault.Refusef(fault.StoreMismatch, "%s in %s %v, but the plan says %s", info.Path, from.name, err, info.NarHash).
				Next("restore the planned bytes (nix-store --repair-path), or evaluate, plan and approve again")
		} else if !wrong && !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, fmt.Sprintf("; %s: %v", from.name, err))
		}
	}
	switch {
	case mismatch != nil:
		return Part{}, mismatch
	case s.bundle != "":
		return Part{}, fault.Refusef(fault.BundleMismatch, "%s: lacks %s, which is needed now", s.bundle, info.Path).
			Next("observe again, and make a new plan and bundle")
	}
	return Part{}, fault.Inputf("%s: not on this machine or in a binary cache%s", info.Path, strings.Join(failures, "")).
		Next("run nxd-eval here at the plan's revision, list a cache that has it in caches, or apply with --bundle")
}

// checked passes on what dump writes, and fails unless that has the path's hash.
func checked(info storepath.Info, w io.Writer, dump func(io.Writer) error) error {
	hash := nar.NewHasher()
	if err := sideBySide(dump, info.NarSize, hash, w); err != nil {
		return err
	}
	if hash.Sum() != info.NarHash {
		return &wrongHash{hash.Sum()}
	}
	return nil
}

// Extract gives a read-only copy of one path, checked against the deployment's
// hash, which lasts until the command ends.
func (s *Source) Extract(ctx context.Context, d *document.Deployment, path string) (string, error) {
	return s.extracted.do(path+" "+d.Paths[path].NarHash, func() (string, error) {
		parts, err := s.Parts(ctx, d, []string{path})
		if err != nil {
			return "", err
		}
		dir, err := os.MkdirTemp("", "nxd-path-")
		if err != nil {
			return "", err
		}
		s.onClose(func() { _ = nar.Remove(dir) })
		dest := filepath.Join(dir, filepath.Base(path))
		// A bundle's file could have changed since it was checked.
		err = pack.Read(parts[0].Reader(), func(archive io.Reader) error {
			return checked(describe(d.Paths, []string{path})[0], io.Discard, func(w io.Writer) error {
				return nar.Restore(dest, io.TeeReader(archive, w))
			})
		})
		if err != nil {
			return "", fmt.Errorf("unpack %s: %w", path, err)
		}
		return dest, nil
	})
}
