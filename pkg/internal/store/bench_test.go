package store

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"nxd/pkg/internal/session"
	"nxd/pkg/internal/testenv"
)

// These time both ends of a transfer in one process, with no SSH between them.

const benchSize = 200_000_000

func BenchmarkTransfer(b *testing.B) {
	for _, files := range []int{1, 20_000} {
		nix := testenv.NewStore(b).Use()
		v1, v2 := versions(b, nix, files, benchSize, 20)
		d := seal(b, Wanted{Now: []string{v1, v2}})
		for _, withNix := range []bool{true, false} {
			run := func(name string, before, timed string) {
				b.Run(fmt.Sprintf("%s/files=%d/nix=%t", name, files, withNix), func(b *testing.B) {
					b.SetBytes(benchSize)
					for b.Loop() {
						b.StopTimer()
						m := newMachine(b, withNix)
						if before != "" {
							must(b, m.deploy(d, before))
						}
						m.traffic.Store(0)
						b.StartTimer()
						must(b, m.deploy(d, timed))
						b.ReportMetric(100*float64(m.traffic.Load())/benchSize, "%sent")
					}
				})
			}
			run("first", "", v1)
			run("rebuilt", v1, v2)
		}
	}
}

// BenchmarkFleet reports how many times over a closure was read and compressed for 200 hosts.
func BenchmarkFleet(b *testing.B) {
	const size = 2_000_000
	nix := testenv.NewStore(b).Use()
	path, _ := versions(b, nix, 10, size, 0)
	d := seal(b, Wanted{Now: []string{path}})
	for b.Loop() {
		source := newSource(b)
		var hosts errgroup.Group
		hosts.SetLimit(session.DefaultParallel)
		for range 200 {
			m := newMachine(b, false)
			job := Delivery{Need: m.plan(d, "", path)}
			hosts.Go(func() error { return m.apply(source, "prod", d, job) })
		}
		must(b, hosts.Wait())
		var staged int64
		for _, file := range source.spool.all {
			staged += file.size
		}
		b.ReportMetric(float64(staged)/size, "compressions")
	}
}
