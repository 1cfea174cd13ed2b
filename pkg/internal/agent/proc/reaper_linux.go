package proc

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// AdoptOrphans keeps this process's descendants below it when their parents end.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// DieWithParent makes a child end when the thread that started it does.
func DieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
