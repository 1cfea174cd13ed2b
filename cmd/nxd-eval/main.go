// Command nxd-eval turns Nix modules or a specification into a deployment.
package main

import (
	"os"

	"nxd/pkg/command/eval"
)

func main() { os.Exit(eval.Main()) }
