package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"nxd/pkg/document"
	"nxd/pkg/internal/canon"
	"nxd/pkg/internal/fault"
	"nxd/pkg/internal/redact"
	"nxd/pkg/internal/seal"
	"nxd/pkg/internal/secrets/secretstest"
	"nxd/pkg/internal/session"
	"nxd/pkg/internal/statedir"
	"nxd/pkg/provider"
)

// Driver calls one provider as the commands would, one action at a time. On
// every call it checks what the port promises: Plan is pure, only Apply writes,
// and no secret reaches a document. Providers use it for their own tests too.
// It is not for concurrent use.
type Driver struct {
	System
	t testing.TB
	// Sealing is most of a call's cost, so it is done once for each text.
	sealed map[string]*document.Deployment
	graphs map[*document.Deployment]*seal.Graph
}

// NewDriver needs only the system's Provider and New.
func NewDriver(t testing.TB, s System) *Driver {
	if s.Secrets == nil {
		s.Secrets = &secretstest.Memory{}
	}
	if s.Session == nil {
		state := statedir.Dir(t.TempDir())
		s.Session = func() *session.Session { return &session.Session{State: state} }
	}
	s.Name = cmp.Or(s.Name, "conformance")
	return &Driver{System: s, t: t, sealed: map[string]*document.Deployment{}, graphs: map[*document.Deployment]*seal.Graph{}}
}

// Plan is a proposal with its actions in an order that they can run in.
type Plan struct {
	provider.Proposal
	Deployment *document.Deployment
	Intent     document.Intent
	Digest     string
}

// String gives "id/operation:risk" for each action, which suits a test's expectation.
func (p *Plan) String() string {
	var words []string
	for _, a := range p.Actions {
		words = append(words, a.ID+":"+string(a.Risk))
	}
	return strings.Join(words, " ")
}

// ErrUnreachable is what Plan, Apply and Verify give when part of the system could not be read.
var ErrUnreachable = errors.New("unreachable")

// command is one run of nxd, with a provider of its own.
type command struct {
	provider.Provider
	provider.Subject
	graph   *seal.Graph
	session *session.Session
}

func (d *Driver) seal(entries string) (deployment *document.Deployment, err error) {
	if known := d.sealed[d.Name+entries]; known != nil && d.secretsUnchanged(known) {
		return known, nil
	}
	spec := &document.Spec{Format: document.SpecFormat, Name: d.Name}
	if err := json.Unmarshal([]byte(entries), &spec.Entries); err != nil {
		d.t.Fatalf("entries: %v\n%s", err, entries)
	}
	if d.Seal != nil {
		deployment, err = d.Seal(spec)
	} else {
		deployment, err = seal.Deployment(spec, d.Fingerprint)
	}
	if err == nil {
		d.sealed[d.Name+entries] = deployment
	}
	return deployment, err
}

func (d *Driver) secretsUnchanged(deployment *document.Deployment) bool {
	for _, facts := range d.graph(deployment).Facts {
		for _, ref := range facts.Secrets {
			if now, _ := d.Fingerprint(ref); now != ref.Fingerprint {
				return false
			}
		}
	}
	return true
}

func (d *Driver) graph(deployment *document.Deployment) *seal.Graph {
	if d.graphs[deployment] == nil {
		graph, err := seal.Check("deployment", deployment)
		d.must(err)
		d.graphs[deployment] = graph
	}
	return d.graphs[deployment]
}

// Fingerprint gives the fingerprint of a secret in System.Secrets, for a System.Seal.
func (d *Driver) Fingerprint(ref document.Secret) (string, error) {
	saved, err := d.Secrets.Saved(nil, ref)
	if saved == nil {
		return "", errors.Join(err, fault.Inputf("System.Secrets has no %s in %s", ref.Key, ref.File))
	}
	return saved.Fingerprint, nil
}

func (d *Driver) start(deployment *document.Deployment, intent document.Intent) *command {
	graph := d.graph(deployment)
	c := &command{graph: graph, session: d.Session()}
	c.session.Secrets = d.Secrets
	c.Provider = d.New(c.session)
	c.Subject = provider.Subject{Deployment: deployment, Intent: intent, Entries: map[string]document.Entry{}, Outputs: document.Outputs{}}
	maps.Copy(c.Outputs, d.Outputs)
	for id, entry := range deployment.Entries {
		if graph.Facts[id].Kind.Provider == d.Provider {
			entry.Absent = !entry.Release && (intent.Destroy || seal.Leaving(deployment.Entries, id))
			c.Entries[id] = entry
		}
	}
	return c
}

func (c *command) close() {
	if closer, ok := c.Provider.(io.Closer); ok {
		_ = closer.Close()
	}
	_ = c.session.Close()
}

func (d *Driver) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// throughJSON copies a value as a document would carry it.
func throughJSON[T any](d *Driver, value T) (out T) {
	text, err := json.Marshal(value)
	d.must(err)
	if redact.String(string(text)) != string(text) {
		d.t.Errorf("a secret reached a document: %s", redact.String(string(text)))
	}
	d.must(json.Unmarshal(text, &out))
	return out
}

// readOnly gives a function that fails the test if the system was written to meanwhile.
func (d *Driver) readOnly(what string) func() {
	if d.Wire == nil {
		return func() {}
	}
	before := len(d.Wire.Writes())
	return func() {
		if writes := d.Wire.Writes(); len(writes) > before {
			d.t.Errorf("%s sent %v", what, writes[before:])
		}
	}
}

func (d *Driver) observe(ctx context.Context, c *command, applying string) (*provider.PlanRequest, error) {
	defer d.readOnly("Observe")()
	observed, err := c.Observe(ctx, &provider.ObserveRequest{Subject: c.Subject, Applying: applying})
	if err != nil {
		return nil, err
	}
	observed = throughJSON(d, observed)
	for id, why := range observed.Unreachable {
		return nil, fault.Failf("%s is %w: %s", id, ErrUnreachable, why)
	}
	req := &provider.PlanRequest{Subject: c.Subject, Resources: observed.Resources}
	for _, id := range slices.Sorted(maps.Keys(observed.Resources)) {
		if observed.Resources[id].Version == "" {
			d.t.Errorf("%s was observed without a version", id)
		}
		if _, ok := c.Deployment.Entries[id]; !ok {
			req.Strays = append(req.Strays, id)
		}
		req.Outputs[id] = maps.Clone(observed.Resources[id].Outputs)
	}
	return req, nil
}

// Plan observes and plans. Entries is the "entries" object of a specification.
func (d *Driver) Plan(entries string, intent document.Intent) (*Plan, error) {
	d.t.Helper()
	deployment, err := d.seal(entries)
	if err != nil {
		return nil, err
	}
	c := d.start(deployment, intent)
	defer c.close()
	req, err := d.observe(d.t.Context(), c, "")
	if err != nil {
		return nil, err
	}
	defer d.readOnly("Plan")()
	var proposal *provider.Proposal
	for renewed := true; renewed; {
		if proposal, err = c.Plan(req); err != nil {
			return nil, err
		}
		if again, _ := c.Plan(req); !reflect.DeepEqual(again, proposal) {
			d.t.Errorf("Plan is not pure:\n%+v\n%+v", proposal, again)
		}
		renewed = hideRenewed(req.Outputs, proposal.Actions)
	}
	plan := &Plan{Proposal: throughJSON(d, *proposal), Deployment: deployment, Intent: intent}
	for i := range plan.Actions {
		a := &plan.Actions[i]
		a.ID = a.Resource + "/" + a.Operation
		if a.Risk.Rank() < 0 || a.Summary == "" {
			d.t.Errorf("%s lacks a risk or a summary", a.ID)
		}
	}
	order(plan.Actions, c.graph, req.Resources)
	plan.Digest, err = canon.Digest(plan)
	return plan, err
}

func hideRenewed(outputs document.Outputs, actions []document.Action) (hid bool) {
	for _, a := range actions {
		for _, name := range a.Renews {
			if _, known := outputs[a.Resource][name]; known {
				delete(outputs[a.Resource], name)
				hid = true
			}
		}
	}
	return hid
}

// order puts dependencies first, and then removals, dependants first.
func order(actions []document.Action, graph *seal.Graph, resources map[string]document.Resource) {
	var depth func(id string, limit int) int
	depth = func(id string, limit int) (deepest int) {
		edges := resources[id].DependsOn
		if facts := graph.Facts[id]; facts != nil {
			edges = facts.Dependencies
		}
		for _, edge := range edges {
			if limit > 0 {
				deepest = max(deepest, depth(edge, limit-1)+1)
			}
		}
		return deepest
	}
	const limit = 16
	rank := map[string]int{}
	for _, a := range actions {
		rank[a.Resource] = depth(a.Resource, limit)
		if a.Operation == document.Remove || a.Operation == document.Release || a.Operation == document.Forget {
			rank[a.Resource] = 2*limit + 1 - rank[a.Resource]
		}
	}
	slices.SortStableFunc(actions, func(a, b document.Action) int { return cmp.Compare(rank[a.Resource], rank[b.Resource]) })
}

// Verify observes and verifies.
func (d *Driver) Verify(entries string) (map[string]document.Finding, error) {
	d.t.Helper()
	deployment, err := d.seal(entries)
	d.must(err)
	c := d.start(deployment, document.Intent{})
	defer c.close()
	req, err := d.observe(d.t.Context(), c, "")
	if err != nil {
		return nil, err
	}
	defer d.readOnly("Verify")()
	return c.Verify(d.t.Context(), req)
}
