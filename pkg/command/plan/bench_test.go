package plan

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nxd/pkg/document"
	"nxd/pkg/internal/cli"
	"nxd/pkg/internal/console"
	"nxd/pkg/internal/hostspec"
	"nxd/pkg/internal/seal"
)

// fleet writes a deployment of machines that each run a chain of nine services.
func fleet(tb testing.TB, entries int) (file string) {
	tb.Helper()
	check := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	closure := "/nix/store/" + strings.Repeat("0", 32) + "-app"
	spec := &document.Spec{Name: "fleet", Entries: map[string]document.Entry{}}
	for i := range entries {
		machine := fmt.Sprint("m", i/10)
		id, fields := "machine:"+machine, any(hostspec.Machine{SSH: &hostspec.SSH{Host: machine + ".example.org", HostKey: []string{"ssh-ed25519 AAAA"}}})
		if n := i % 10; n > 0 {
			service := struct {
				hostspec.Service
				DependsOn []string `json:"dependsOn,omitempty"`
			}{Service: hostspec.Service{Closure: closure, Env: map[string]string{"PORT": fmt.Sprint(8000 + n), "NODE": machine}}}
			if n > 1 {
				service.DependsOn = []string{fmt.Sprintf("app:s%d@%s", n-1, machine)}
			}
			id, fields = fmt.Sprintf("app:s%d@%s", n, machine), service
		}
		var err error
		spec.Entries[id], err = document.NewEntry(fields)
		check(err)
	}
	d, err := seal.Deployment(spec, nil)
	check(err)
	d.Paths = map[string]document.StorePath{closure: {NarHash: "sha256-" + strings.Repeat("A", 43) + "=", NarSize: 1 << 20}}
	sealed, err := document.New(d)
	check(err)
	file = filepath.Join(tb.TempDir(), "deployment.json")
	check(os.WriteFile(file, sealed.Bytes(), 0o600))
	return file
}

func planFromNothing(tb testing.TB, file string) (output string) {
	tb.Helper()
	env := &cli.Env{Console: console.New("nxd-plan", os.Stderr, console.Flags{Quiet: true}), Args: []string{file}, Output: file + ".plan", Format: "json"}
	if err := (&options{AssumeEmpty: true}).run(tb.Context(), env); err != nil {
		tb.Fatal(err)
	}
	return env.Output
}

func TestAHundredThousandEntries(t *testing.T) {
	input, err := cli.Read([]string{planFromNothing(t, fleet(t, 100_000))}, document.PlanFormat)
	if err != nil {
		t.Fatal(err)
	}
	if n := len(input[0].Value.(*document.Plan).Actions); n != 100_000 {
		t.Errorf("%d actions", n)
	}
}

func BenchmarkPlan(b *testing.B) {
	for _, entries := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			file := fleet(b, entries)
			b.ReportAllocs()
			for b.Loop() {
				planFromNothing(b, file)
			}
		})
	}
}
