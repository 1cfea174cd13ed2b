//go:build !linux

package nixstore

import "os"

func widen(*os.File) {}
