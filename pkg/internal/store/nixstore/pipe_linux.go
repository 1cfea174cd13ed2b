package nixstore

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen lets a whole block of an archive into the pipe at once, where the
// system allows it, so that Nix and its feeder do not wait for each other.
func widen(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
