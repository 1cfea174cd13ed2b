// Command nxd-plan is described by its --help.
package main

import (
	"os"

	"nxd/pkg/command/plan"
)

func main() { os.Exit(plan.Main()) }
