package nar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sort"

	"golang.org/x/sys/unix"
)

const bufferSize = 128 << 10

// Dump writes the archive of the file, link or directory at path.
func Dump(w io.Writer, path string) error {
	view, err := Open(path)
	if err != nil {
		return err
	}
	defer view.Close()
	size := min(view.Size(), 2*bufferSize)
	_, err = io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(view, 0, view.Size()), make([]byte, size))
	return err
}

// File gives the archive of one file that is not executable.
func File(content []byte) []byte {
	return appendWords(nil, magic, "(", "type", "regular", "contents", string(content), ")")
}

// View reads any part of a path's archive straight from its files. It is not
// safe for concurrent use.
type View struct {
	segments []segment
	size     int64
	// syntax collects the archive's own bytes until the next file's content.
	syntax  []byte
	current *os.File
}

// segment is either bytes of the archive's syntax, or a file's content.
type segment struct {
	end    int64
	syntax []byte
	file   string
}

// Open lists the files at path, and reads none yet.
func Open(path string) (*View, error) {
	v := &View{}
	v.words(magic)
	if err := v.add(path); err != nil {
		return nil, err
	}
	v.flush()
	return v, nil
}

func (v *View) add(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	v.words("(", "type")
	switch info.Mode().Type() {
	case 0:
		v.addFile(path, info)
	case fs.ModeSymlink:
		var target string
		target, err = os.Readlink(path)
		v.words("symlink", "target", target)
	case fs.ModeDir:
		err = v.addDirectory(path)
	default:
		err = fmt.Errorf("%s is not a file, a link or a directory", path)
	}
	v.words(")")
	return err
}

func (v *View) addFile(path string, info fs.FileInfo) {
	v.words("regular")
	if info.Mode()&0o100 != 0 {
		v.words("executable", "")
	}
	v.words("contents")
	v.syntax = binary.LittleEndian.AppendUint64(v.syntax, uint64(info.Size()))
	v.flush()
	v.size += info.Size()
	v.segments = append(v.segments, segment{end: v.size, file: path})
	v.syntax = make([]byte, -info.Size()&7, 256)
}

func (v *View) addDirectory(path string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	v.words("directory")
	for _, entry := range entries {
		v.words("entry", "(", "name", entry.Name(), "node")
		if err := v.add(path + "/" + entry.Name()); err != nil {
			return err
		}
		v.words(")")
	}
	return nil
}

func (v *View) words(words ...string) { v.syntax = appendWords(v.syntax, words...) }

func (v *View) flush() {
	v.size += int64(len(v.syntax))
	v.segments = append(v.segments, segment{end: v.size, syntax: v.syntax})
	v.syntax = nil
}

func appendWords(to []byte, words ...string) []byte {
	for _, word := range words {
		to = binary.LittleEndian.AppendUint64(to, uint64(len(word)))
		to = append(to, word...)
		to = append(to, make([]byte, -len(word)&7)...)
	}
	return to
}

// Size gives the length of the archive.
func (v *View) Size() int64 { return v.size }

// ReadAt implements io.ReaderAt.
func (v *View) ReadAt(p []byte, offset int64) (int, error) {
	done := 0
	for i := sort.Search(len(v.segments), func(i int) bool { return v.segments[i].end > offset }); done < len(p); i++ {
		if i == len(v.segments) || offset < 0 {
			return done, io.EOF
		}
		s, within := &v.segments[i], offset
		if i > 0 {
			within -= v.segments[i-1].end
		}
		part := p[done:][:min(int64(len(p)-done), s.end-offset)]
		if s.file == "" {
			copy(part, s.syntax[within:])
		} else if err := v.readFile(part, s.file, within); err != nil {
			return done, err
		}
		done += len(part)
		offset += int64(len(part))
	}
	return done, nil
}

func (v *View) readFile(p []byte, path string, offset int64) (err error) {
	if v.current == nil || v.current.Name() != path {
		v.Close()
		if v.current, err = open(path, unix.O_RDONLY); err != nil {
			return err
		}
	}
	if _, err = v.current.ReadAt(p, offset); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was read", path)
	}
	return err
}

// Close releases the file that was read last.
func (v *View) Close() {
	if v.current != nil {
		_ = v.current.Close()
		v.current = nil
	}
}
