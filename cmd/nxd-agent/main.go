// Command nxd-agent is what nxd runs on a host. See docs/hosts.md.
package main

import (
	"os"

	"nxd/pkg/command/agent"
)

func main() { os.Exit(agent.Main()) }
