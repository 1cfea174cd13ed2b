// Package schema embeds the JSON Schema of every document format and resource kind.
package schema

import "embed"

// Files holds <format>.json, common.json and kinds/<kind>.json.
//
//go:embed *.json kinds
var Files embed.FS
