package journal

import (
	"context"

	"nxd/pkg/internal/cli"
	"nxd/pkg/internal/fault"
)

func (o *options) recover(context.Context, *cli.Env) error {
	return fault.Inputf("this build cannot recover from hosts")
}

func (o *options) logs(context.Context, *cli.Env) error {
	return fault.Inputf("this build cannot fetch logs from hosts")
}
