// Command nxd-apply is described by its --help.
package main

import (
	"os"

	"nxd/pkg/command/apply"
)

func main() { os.Exit(apply.Main()) }
