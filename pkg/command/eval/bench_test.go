package eval

import (
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"nxd/pkg/internal/testenv"
)

// BenchmarkFleet evaluates and seals a large fleet, whole and for one machine.
// With NXD_TEST_NIXPKGS_LIB it also runs nixpkgs' evalModules for comparison.
func BenchmarkFleet(b *testing.B) {
	store, eval, state := testenv.NewStore(b), testenv.Bin(b, "nxd-eval"), b.TempDir()
	measure := func(name, program string, args ...string) {
		b.Run(name, func(b *testing.B) {
			var cpu time.Duration
			var peak int64
			for b.Loop() {
				cmd := store.Command(program, args...)
				cmd.Stderr = os.Stderr
				if err := cmd.Run(); err != nil {
					b.Fatal(err)
				}
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
				peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			}
			b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
			if runtime.GOOS == "linux" {
				b.ReportMetric(float64(peak>>10), "peak-MiB")
			}
		})
	}
	measure("whole", eval, "--state", state, "testdata/fleet.nix")
	measure("one-machine", eval, "--state", state, "--select", "m7", "testdata/fleet.nix")
	if checkout := os.Getenv("NXD_TEST_NIXPKGS_LIB"); checkout != "" {
		measure("nixpkgs-submodules", "nix-instantiate", "--eval", "--strict", "--json", "--argstr", "checkout", checkout, "testdata/submodules.nix")
	}
}
