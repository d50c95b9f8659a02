//go:build bench

package bench

import (
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

// The ideal is one start of the driver, and then six jobs in a row on each card.
func BenchmarkSweepWithASlowDriver(b *testing.B) {
	const jobs, ideal = 24, 20 * time.Second
	m := machine(b, cards(4)+"start-cost 2s")
	began := time.Now()
	var sweep []*rig.Process
	for range jobs {
		sweep = append(sweep, m.Start("gpurun -w simjob alloc 2G sleep 3s"))
	}
	for _, job := range sweep {
		job.Wait().Exits(0)
	}
	b.ReportMetric(float64(time.Since(began))/float64(ideal), "times-ideal")
}
