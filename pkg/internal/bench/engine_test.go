//go:build linux

package bench

import (
	"fmt"
	"os"
	"testing"

	"nxd/pkg/internal/testenv"
	"nxd/pkg/internal/testenv/lab"
)

// tofu declares resources that OpenTofu makes by itself, with no provider to call.
// Each has a block of its own, as each of nxd's entries has.
func (s *shell) tofu(resources int) {
	s.need("tofu")
	var blocks []byte
	for i := range resources {
		blocks = fmt.Appendf(blocks, `resource "terraform_data" "s%d" { input = { PORT = "%d", NODE = "m%d" } }`+"\n", i, 8000+i%10, i/10)
	}
	s.write("main.tf", blocks)
	s.run("tofu init")
}

func planning(b *testing.B) {
	s := newShell(b)
	closure := s.nix.Build(`idle "v1"`)
	plan := func(entries, runs int) *contender {
		s.write("spec.json", testenv.Fleet(entries, closure))
		s.run(fmt.Sprintf("nxd-eval --spec spec.json -o %d.json", entries))
		return &contender{name: fmt.Sprint("nxd-plan, ", entries), runs: runs, once: func() sample {
			defer s.expectActions("plan.json", entries)
			return s.time(fmt.Sprintf("nxd-plan --assume-empty %d.json -o plan.json", entries))
		}}
	}
	s.tofu(10_000)
	small, large := plan(10_000, 5), plan(100_000, 3)
	peer := &contender{name: "tofu plan, 10000", runs: 1, once: func() sample { return s.time("tofu plan -out saved.plan") }}
	race(small, large, peer)
	r := report("plan", "planning entries that do not exist yet", small, large, peer)
	r.atLeast(20, peer.over(small), "%.1f times as fast as OpenTofu")
	r.atMost(1, small.peak(memory)/peer.peak(memory), "%.2f times its memory")
	r.atMost(12, large.over(small), "%.1f times as long for ten times the entries")
}

// actions times the least that a real action does: a host durably rewrites one record.
func actions(b *testing.B) {
	const count = 1000
	s, l := newShell(b), lab.New(b)
	s.env = append(s.env, "NXD_SSH_IDENTITY="+l.Identity)
	host, closure, protect := l.Start("host", lab.Options{}), s.nix.Build(`script "job" ""`), true
	toggle := func() {
		protect = !protect
		entries := map[string]any{"machine:host": map[string]any{"ssh": host.SSH()}}
		for i := range count {
			entries[fmt.Sprintf("app:job%d@host", i)] = map[string]any{"closure": closure, "type": "oneshot", "protect": protect}
		}
		s.evaluate(entries)
		s.run("nxd-plan deployment.json | nxd-approve --yes --risk destructive >approved.json")
	}
	toggle()
	s.run(apply)
	s.tofu(count)
	s.run("tofu plan -out saved.plan")
	nxd := &contender{name: "nxd-apply", runs: 3, once: func() sample {
		toggle()
		defer s.expectActions("result.json", count)
		return s.time(apply)
	}}
	peer := &contender{name: "tofu apply", runs: 3, once: func() sample {
		defer s.run("rm terraform.tfstate")
		return s.time("tofu apply saved.plan")
	}}
	race(nxd, peer)
	report("actions", "scheduling and journalling 1,000 trivial actions", nxd, peer).
		atLeast(3, peer.over(nxd), "%.2f times as fast as OpenTofu")
}

func (s *shell) command(name, line string) *contender {
	return &contender{name: name, runs: 3, once: func() sample { return s.time(line) }}
}

func evaluation(b *testing.B) {
	s := newShell(b)
	all := []*contender{
		s.command("nxd-eval", `nxd-eval "$DATA/fleet.nix" >deployment.json`),
		s.command("nxd-eval --select m7", `nxd-eval --select m7 "$DATA/fleet.nix" >deployment.json`),
	}
	if checkout := os.Getenv("NXD_TEST_NIXPKGS_LIB"); checkout != "" {
		all = append(all, s.command("nixpkgs' submodules", `nix-instantiate --eval --strict --json --argstr checkout '`+checkout+`' "$DATA/submodules.nix" >entries.json`))
	}
	race(all...)
	report("eval", "evaluating 1,000 machines with ten wired services each", all...)
}

func rendering(b *testing.B) {
	s := newShell(b)
	nxd := s.command("nxd-eval", `nxd-eval "$DATA/applications.nix" >deployment.json`)
	race(nxd)
	s.run(`jq -e '.entries["kubernetes-directory:prod"].files | length == 800' deployment.json`)
	report("kubernetes", "rendering 200 applications of three objects each", nxd)
}
