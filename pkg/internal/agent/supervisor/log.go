package supervisor

import (
	"bytes"
	"os"
	"path/filepath"
	"time"
)

// logLimit bounds each of a service's two log files.
const logLimit = 1 << 20

func logPath(dir string, n name) string { return filepath.Join(dir, "logs", n.String()+".log") }

// boundedLog stamps each line with the time, and keeps a present and a previous
// file. It drops what it cannot write: a full disk must not stop a service.
type boundedLog struct {
	path    string
	file    *os.File
	size    int64
	midLine bool
}

func (b *boundedLog) Write(p []byte) (int, error) {
	stamp := time.Now().UTC().Format("2006-01-02T15:04:05Z ")
	var out []byte
	for line := range bytes.Lines(p) {
		if !b.midLine {
			out = append(out, stamp...)
		}
		out = append(out, line...)
		b.midLine = line[len(line)-1] != '\n'
	}
	if b.file == nil {
		b.open()
	}
	if b.size > 0 && b.size+int64(len(out)) > logLimit {
		_ = b.file.Close()
		_ = os.Rename(b.path, b.path+".1")
		b.open()
	}
	n, _ := b.file.Write(out) // a nil file gives an error
	b.size += int64(n)
	return len(p), nil
}

func (b *boundedLog) open() {
	b.file, _ = os.OpenFile(b.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	b.size = 0
	if info, err := b.file.Stat(); err == nil {
		b.size = info.Size()
	}
}

// note writes one of the monitor's own lines.
func (b *boundedLog) note(line string) {
	if b.midLine {
		_, _ = b.Write([]byte("\n"))
	}
	_, _ = b.Write([]byte(line))
}

func readLog(path string) (string, error) {
	previous, _ := os.ReadFile(path + ".1")
	present, err := os.ReadFile(path)
	return string(previous) + string(present), err
}
