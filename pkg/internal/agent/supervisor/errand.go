package supervisor

import (
	"context"

	"nxd/pkg/internal/agent/proc"
)

func (s *Supervisor) errandUnit(errand string) string {
	return "nxd-" + s.Config.Deployment + ":" + errand + ".service"
}

// StartErrand runs a subcommand of the agent apart from any connection. Where
// there is systemd it is a unit, which outlives a restart of sshd and runs again
// after a failure or a reboot, until it calls EndErrand.
func (s *Supervisor) StartErrand(ctx context.Context, errand string, args ...string) error {
	agent, err := s.agent()
	if err != nil {
		return err
	}
	if !proc.HasSystemd() {
		_, err := proc.Detach(nil, agent, args...)
		return err
	}
	unit := s.errandUnit(errand)
	u := newUnit("Unfinished "+errand+" of deployment "+s.Config.Deployment, s.Config.Dir)
	u.add("Unit", "StartLimitIntervalSec=0", "RequiresMountsFor="+s.Config.Dir)
	u.add("Service", "Type=exec", "Restart=on-failure", "RestartSec=1s", "ExecStart="+commandLine("", append([]string{agent}, args...)...))
	u.add("Install", "WantedBy=multi-user.target")
	units := &unitSet{Files: map[string]string{unit: u.String()}, Links: []string{"multi-user.target.wants/" + unit}}
	if err := units.place(s.Config.Dir); err != nil {
		return err
	}
	if err := units.install(); err != nil {
		return err
	}
	if err := systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	return systemctl(ctx, "start", unit)
}

// EndErrand is an errand's last act: it will not be started again.
func (s *Supervisor) EndErrand(errand string) error {
	return (&unitSet{}).clear(s.errandUnit(errand))
}
