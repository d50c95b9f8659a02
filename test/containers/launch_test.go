//go:build containers

package containers

import (
	"slices"
	"testing"
	"time"
)

// BenchmarkContainer reports medians of its own repeats, so run it with -benchtime 1x.
func BenchmarkContainer(b *testing.B) {
	const rounds = 21
	for name, with := range map[string]func(testing.TB) host{"podman": withPodman, "docker": withDocker} {
		b.Run(name, func(b *testing.B) {
			h := with(b)
			times := map[string][]time.Duration{}
			for range rounds {
				for unit, prefix := range map[string]string{"bare-ms": "", "gpurun-ms": "gpurun -d 0 "} {
					began := time.Now()
					ended := h.Run(prefix + h.run + "--rm image true").Exits(0).Ended
					times[unit] = append(times[unit], ended.Sub(began))
				}
			}
			b.ReportMetric(0, "ns/op")
			for unit, list := range times {
				b.ReportMetric(float64(slices.Sorted(slices.Values(list))[rounds/2].Milliseconds()), unit)
			}
		})
	}
}
