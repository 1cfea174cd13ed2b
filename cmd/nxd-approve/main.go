// Command nxd-approve is described by its --help.
package main

import (
	"os"

	"nxd/pkg/command/approve"
)

func main() { os.Exit(approve.Main()) }
