package plan

import (
	"context"

	"nxd/pkg/document"
	"nxd/pkg/internal/cli"
	"nxd/pkg/internal/fault"
	"nxd/pkg/internal/session"
)

func writeBundle(_ context.Context, _ *cli.Env, _ *session.Session, _ *document.Plan, path string) error {
	return fault.Inputf("%s: this build cannot write bundles", path)
}
