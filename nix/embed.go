// Package nix holds nxd's Nix library, so that nxd-eval can evaluate a module
// file wherever it is installed.
package nix

import "embed"

// Library is the directories that lib/default.nix needs.
//
//go:embed lib modules planner diagnose
var Library embed.FS
