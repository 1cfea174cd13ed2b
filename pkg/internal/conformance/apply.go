package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nxd/pkg/document"
	"nxd/pkg/internal/fault"
	"nxd/pkg/provider"
)

// Apply runs a plan, or resumes it, and stops at the first error. It gives the
// outputs known at the end.
func (d *Driver) Apply(ctx context.Context, plan *Plan) (document.Outputs, error) {
	d.t.Helper()
	c := d.start(plan.Deployment, plan.Intent)
	defer c.close()
	req, err := d.observe(ctx, c, plan.Digest)
	if err != nil {
		return nil, err
	}
	left, err := remaining(c, req, plan)
	if err != nil {
		return nil, err
	}
	hideRenewed(c.Outputs, left)

	run := provider.Run{Digest: plan.Digest, Policy: document.Policy{Signers: []string{"SHA256:conformance"}, Approvals: 1}}
	if preparer, ok := c.Provider.(provider.Preparer); ok {
		check := d.readOnly("Prepare")
		err := preparer.Prepare(ctx, &provider.PrepareRequest{Subject: c.Subject, Run: run, Actions: left})
		if check(); err != nil {
			return nil, err
		}
	}
	for _, a := range left {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		applied, err := c.Apply(ctx, &provider.ApplyRequest{Subject: c.Subject, Run: run, Action: a, Log: func(string) {}})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.ID, err)
		}
		for name, output := range throughJSON(d, applied).Outputs {
			if c.Outputs[a.Resource] == nil {
				c.Outputs[a.Resource] = map[string]document.Output{}
			}
			c.Outputs[a.Resource][name] = output
		}
	}
	return c.Outputs, nil
}

// remaining leaves out the actions that are known to be done, by the engine's rules.
func remaining(c *command, req *provider.PlanRequest, plan *Plan) (left []document.Action, err error) {
	begun := map[string]bool{}
	for _, a := range plan.Actions {
		found := req.Resources[a.Resource]
		expected := func(b document.Action) bool {
			return b.Resource == a.Resource && (b.Expect == found.Version || b.Expect == "" && found.Version == document.Vacant)
		}
		switch {
		case begun[a.Resource], expected(a):
		case slices.ContainsFunc(plan.Actions, expected):
			continue
		case found.WrittenBy != "" && strings.HasPrefix(plan.Digest, found.WrittenBy):
		default:
			again, err := c.Plan(req)
			if err != nil || found.WrittenBy != "" || slices.ContainsFunc(again.Actions, func(b document.Action) bool { return b.Resource == a.Resource }) {
				return nil, fault.Refusef(fault.Stale, "%s has changed since the plan was made", a.Resource)
			}
			continue
		}
		begun[a.Resource] = true
		left = append(left, a)
	}
	return left, nil
}

// MustPlan is Plan for entries that must be plannable.
func (d *Driver) MustPlan(entries string, intent document.Intent) *Plan {
	d.t.Helper()
	plan, err := d.Plan(entries, intent)
	d.must(err)
	return plan
}

// Converge plans and applies, checks that nothing is then left to do, and gives the plan.
func (d *Driver) Converge(entries string, intent document.Intent) *Plan {
	d.t.Helper()
	plan := d.MustPlan(entries, intent)
	_, err := d.Apply(d.t.Context(), plan)
	d.must(err)
	d.converged(entries, intent)
	return plan
}

func (d *Driver) converged(entries string, intent document.Intent) {
	d.t.Helper()
	if again := d.MustPlan(entries, document.Intent{Destroy: intent.Destroy}); len(again.Actions) > 0 {
		d.t.Fatalf("the second plan is not empty: %+v", again.Actions)
	}
}

// Refused checks that planning is refused with this code, or, for an empty
// code, rejected as bad input, and that the message contains phrase.
func (d *Driver) Refused(entries string, intent document.Intent, code fault.Code, phrase string) {
	d.t.Helper()
	plan, err := d.Plan(entries, intent)
	if err == nil {
		d.t.Fatalf("want a refusal about %q, got the plan [%s]", phrase, plan)
	}
	f := fault.Of(err)
	if f.Code != code || code == "" && f.Class != fault.Input || !strings.Contains(f.Message, phrase) || f.Step == "" {
		d.t.Fatalf("want the code %q, %q and a next step, got %+v", code, phrase, f)
	}
}
