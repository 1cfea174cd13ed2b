// Command nxd-verify is described by its --help.
package main

import (
	"os"

	"nxd/pkg/command/verify"
)

func main() { os.Exit(verify.Main()) }
