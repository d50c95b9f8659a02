//go:build bench

package bench

import (
	"slices"
	"testing"
	"time"
)

var (
	shareOnly   = labRules{maxGPUs: new(4)}
	withLending = labRules{maxGPUs: new(4), lends: true}
)

func (f labFigures) usePercent() float64 { return 100 * float64(f.used) / float64(f.offered) }

func (f labFigures) wait(percentile int) time.Duration {
	sorted := slices.Sorted(slices.Values(f.waits))
	return sorted[len(sorted)*percentile/100]
}

// The clock is virtual, so the figures are the same on any machine.
func BenchmarkMonth(b *testing.B) {
	for _, lab := range []struct {
		name  string
		rules labRules
	}{{"no-policy", labRules{}}, {"max-gpus", shareOnly}, {"lending", withLending}} {
		b.Run(lab.name, func(b *testing.B) {
			jobs := workload(1)
			f := playLab(lab.rules, jobs)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(len(jobs)), "jobs")
			b.ReportMetric(f.usePercent(), "%use")
			b.ReportMetric(float64(f.restarts), "restarts")
			b.ReportMetric(f.lost.Hours(), "lost-card-hours")
			b.ReportMetric(f.busy.Hours(), "busy-card-hours")
			b.ReportMetric(f.wait(50).Seconds(), "median-wait-s")
			b.ReportMetric(f.wait(95).Hours(), "p95-wait-hours")
		})
	}

	// One month could be luck.
	b.Run("five-months", func(b *testing.B) {
		const grace = 2 * time.Minute
		leastUse := 100.0
		for seed := range uint64(5) {
			share, lending := playLab(shareOnly, workload(seed+1)), playLab(withLending, workload(seed+1))
			leastUse = min(leastUse, lending.usePercent())
			for _, percentile := range []int{50, 95} {
				if with, without := lending.wait(percentile), share.wait(percentile); with > without+grace {
					b.Errorf("month %d: percentile %d of the wait is %s with lending, and %s without", seed+1, percentile, with, without)
				}
			}
		}
		if leastUse < 95 {
			b.Errorf("lending uses only %.1f%% of the cards", leastUse)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(leastUse, "least-%use")
	})
}
