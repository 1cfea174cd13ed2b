package supervisor

import (
	"strconv"

	"golang.org/x/sys/unix"

	"nxd/pkg/internal/agent/proc"
)

const handoverFile = "handover.json"

// handover says that systemd has loaded a launch's units and is about to be asked
// to start them. systemd goes on with that if the agent dies, so without this the
// next agent could not tell a start that was made from one that was not.
type handover struct {
	Invocation string `json:"invocation"`
	// At is in microseconds of the monotonic clock, as systemd counts.
	At int64 `json:"at"`
}

func (l *launch) handOver() error {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return err
	}
	return proc.Save(l.path(handoverFile), &handover{l.Invocation, now.Nano() / 1000})
}

// progress reports whether a launch never reached systemd, and whether its unit's process is this launch's.
func (l *launch) progress(unit properties) (withheld, begun bool, err error) {
	h, err := proc.Load[handover](l.path(handoverFile))
	if h == nil || h.Invocation != l.Invocation {
		return true, false, err
	}
	started, _ := strconv.ParseInt(unit["ExecMainStartTimestampMonotonic"], 10, 64) // 0 if it never ran
	return false, started > h.At, nil
}
