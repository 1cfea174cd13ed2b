//go:build !linux

package target

import (
	"os"

	"golang.org/x/sys/unix"
)

func syncFileSystem(*os.File) error { return unix.Sync() }
