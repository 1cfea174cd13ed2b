//go:build !linux

package proc

import (
	"errors"
	"syscall"
)

// AdoptOrphans fails: only Linux hosts run services.
func AdoptOrphans() error { return errors.New("services run only on Linux") }

// DieWithParent does nothing here.
func DieWithParent(*syscall.SysProcAttr) {}
