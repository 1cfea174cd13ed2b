package store

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"nxd/pkg/internal/store/pack"
)

// Part is where a compressed part of a stream is kept.
type Part struct {
	File         io.ReaderAt
	Offset, Size int64
}

// Reader gives the part as it travels.
func (p Part) Reader() io.Reader { return io.NewSectionReader(p.File, p.Offset, p.Size) }

// spool keeps parts in a few files that have no names, so that even a killed
// command leaves nothing behind. A file takes one part at a time, which also
// bounds how many are being made at once.
type spool struct {
	dir  string
	idle chan *spoolFile
	all  []*spoolFile
}

type spoolFile struct {
	*os.File
	size int64
}

func newSpool(dir string) *spool {
	s := &spool{dir: dir, idle: make(chan *spoolFile, pack.Workers())}
	for range cap(s.idle) {
		s.all = append(s.all, &spoolFile{})
		s.idle <- s.all[len(s.all)-1]
	}
	return s
}

// add keeps what fill writes, unless it fails.
func (s *spool) add(ctx context.Context, fill func(io.Writer) error) (Part, error) {
	var f *spoolFile
	select {
	case f = <-s.idle:
	case <-ctx.Done():
		return Part{}, context.Cause(ctx)
	}
	defer func() { s.idle <- f }()
	if f.File == nil {
		// The state directory comes first, because /tmp is often memory.
		file, err := os.CreateTemp(s.dir, ".nxd-spool-*")
		if err != nil {
			file, err = os.CreateTemp("", ".nxd-spool-*")
		}
		if err != nil {
			return Part{}, &spoolError{err}
		}
		_ = os.Remove(file.Name())
		f.File = file
	}
	w := &spoolWriter{ctx: ctx, file: f.File, offset: f.size}
	if err := fill(w); err != nil {
		return Part{}, err
	}
	part := Part{File: f.File, Offset: f.size, Size: w.offset - f.size}
	f.size = w.offset
	return part, nil
}

func (s *spool) close() {
	for _, f := range s.all {
		if f.File != nil {
			_ = f.Close()
		}
	}
}

type spoolWriter struct {
	ctx    context.Context
	file   *os.File
	offset int64
}

func (w *spoolWriter) Write(p []byte) (int, error) {
	if err := context.Cause(w.ctx); err != nil {
		return 0, err
	}
	n, err := w.file.WriteAt(p, w.offset)
	w.offset += int64(n)
	if err != nil {
		return n, &spoolError{err}
	}
	return n, nil
}

// spoolError is this machine's own trouble, which no other source of a path would mend.
type spoolError struct{ cause error }

func (e *spoolError) Error() string { return fmt.Sprintf("no room to stage store paths: %v", e.cause) }

// once does each key's work one time, however many ask at once. A failure is
// not remembered, so one caller's deadline does not become another's error.
type once[V any] struct{ slots sync.Map }

type slot[V any] struct {
	sync.Mutex
	value V
	done  bool
}

func (o *once[V]) do(key string, work func() (V, error)) (V, error) {
	stored, _ := o.slots.LoadOrStore(key, &slot[V]{})
	s := stored.(*slot[V])
	s.Lock()
	defer s.Unlock()
	var err error
	if !s.done {
		s.value, err = work()
		s.done = err == nil
	}
	return s.value, err
}
