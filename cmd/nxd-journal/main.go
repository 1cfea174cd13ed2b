// Command nxd-journal is described by its --help.
package main

import (
	"os"

	"nxd/pkg/command/journal"
)

func main() { os.Exit(journal.Main()) }
