package store

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"nxd/pkg/internal/testenv"
	"nxd/pkg/internal/testenv/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// BenchmarkAgainstNixCopyClosure sends 200 MB, and then a rebuild of it, to a
// real host with Nix: by a whole nxd-apply, and by nix-copy-closure.
func BenchmarkAgainstNixCopyClosure(b *testing.B) {
	bin := testenv.BinDir(b, "nxd-eval", "nxd-plan", "nxd-approve", "nxd-apply", "nxd-agent")
	for _, files := range []int{1, 20_000} {
		b.Run(fmt.Sprintf("files=%d", files), func(b *testing.B) {
			l, nix := lab.New(b), testenv.NewStore(b).Use()
			v1, v2 := versions(b, nix, files, benchSize, 20)
			var closures []string
			for _, data := range []string{v1, v2} {
				closures = append(closures, nix.Build(`script "app" "exec sleep 86400 # ${builtins.storePath `+data+`}"`))
			}
			samples := map[string][]float64{}
			for round := 0; b.Loop(); round++ {
				ours, theirs := l.Start(fmt.Sprint("ours", round), lab.Options{}), l.Start(fmt.Sprint("theirs", round), lab.Options{})
				op := operator{b: b, bin: bin, dir: b.TempDir(), identity: l.Identity}
				// The agent is there beforehand, as Nix is for the peer.
				measure(b, ours, op.prepare(ours, ""))
				for i, stage := range []string{"first", "rebuilt"} {
					us := measure(b, ours, op.prepare(ours, closures[i]))
					peer := exec.Command("nix-copy-closure", "--to", theirs.Name, closures[i])
					peer.Env = append(os.Environ(), "NIX_SSHOPTS=-F "+l.SSHConfig())
					them := measure(b, theirs, peer)
					for name, value := range map[string]float64{
						"nxd-s": us.seconds, "peer-s": them.seconds, "%bytes": 100 * us.bytes / them.bytes,
						"apply-MB": us.peak["nxd-apply"], "host-MB": us.peak["agent"] + us.peak["nix-store"],
					} {
						samples[stage+"-"+name] = append(samples[stage+"-"+name], value)
					}
				}
				must(b, ours.PowerOff(), theirs.PowerOff())
			}
			b.ReportMetric(0, "ns/op")
			for name, values := range samples {
				slices.Sort(values)
				b.ReportMetric(values[len(values)/2], name)
			}
		})
	}
}

type operator struct {
	b                  *testing.B
	bin, dir, identity string
}

func (o operator) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(o.bin, name), args...)
	cmd.Dir, cmd.Env = o.dir, append(os.Environ(), "HOME="+o.dir, "XDG_CONFIG_HOME="+o.dir, "NXD_SSH_IDENTITY="+o.identity)
	return cmd
}

// prepare plans and approves a service with this closure, or none, and gives the apply.
func (o operator) prepare(host *lab.Host, closure string) *exec.Cmd {
	entries := map[string]any{"machine:host": map[string]any{"ssh": host.SSH()}}
	if closure != "" {
		entries["site:app@host"] = map[string]any{"closure": closure}
	}
	spec, err := json.Marshal(map[string]any{"format": "nxd.spec/v1", "name": "bench", "entries": entries})
	must(o.b, err, os.WriteFile(o.dir+"/spec.json", spec, 0o644))
	for _, cmd := range []*exec.Cmd{
		o.command("nxd-eval", "--spec", "spec.json", "-o", "deployment.json"),
		o.command("nxd-plan", "deployment.json", "-o", "plan.json"),
		o.command("nxd-approve", "--yes", "plan.json", "-o", "approval.json"),
	} {
		_, err := testenv.Output(cmd)
		must(o.b, err)
	}
	return o.command("nxd-apply", "plan.json", "approval.json")
}

type usage struct {
	seconds, bytes float64
	// peak gives the most memory that a process of each name has had, in MB.
	peak map[string]float64
}

var (
	highWater = regexp.MustCompile(`(?s)Name:\s+(\S+).*VmHWM:\s+(\d+) kB`)
	traffic   = regexp.MustCompile(`eth0:\s*(\d+)(?:\s+\d+){7}\s+(\d+)`)
)

func measure(b *testing.B, host *lab.Host, cmd *exec.Cmd) usage {
	number := func(text string) float64 {
		n, err := strconv.ParseFloat(text, 64)
		must(b, err)
		return n
	}
	onTheWire := func() float64 {
		counts := traffic.FindStringSubmatch(host.Must("cat /proc/net/dev"))
		return number(counts[1]) + number(counts[2])
	}
	// Neither side should pay for flushing what the other wrote.
	host.Must("sync -f /")
	u := usage{bytes: -onTheWire(), peak: map[string]float64{}}
	start, done := time.Now(), make(chan error)
	go func() {
		_, err := testenv.Output(cmd)
		done <- err
	}()
	for {
		select {
		case err := <-done:
			must(b, err)
			u.seconds, u.bytes = time.Since(start).Seconds(), u.bytes+onTheWire()
			return u
		case <-time.After(50 * time.Millisecond):
			files, _ := filepath.Glob("/proc/[0-9]*/status")
			for _, file := range files {
				status, _ := os.ReadFile(file)
				if found := highWater.FindStringSubmatch(string(status)); found != nil {
					u.peak[found[1]] = max(u.peak[found[1]], number(found[2])/1000)
				}
			}
		}
	}
}
