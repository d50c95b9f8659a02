//go:build slurm

package slurm

import (
	"slices"
	"testing"
	"time"
)

// The target is at most a second more than sbatch. Nothing starts: all are held.
func BenchmarkSubmitASweepOf1000(b *testing.B) {
	l := startLogin(b, "MaxJobCount=20000")
	var ours, bare []time.Duration
	timed := func(script string) time.Duration {
		line := l.line(script)
		began := time.Now()
		l.Run(line).Exits(0)
		return time.Since(began)
	}
	for range 5 {
		bare = append(bare, timed("sbatch --hold --gres=gpu:1 --array=0-999 --wrap=true"))
		ours = append(ours, timed("gpurun --slurm --sbatch=--hold --each x=1..1000 true {x}"))
	}
	median := func(times []time.Duration) float64 {
		return float64(slices.Sorted(slices.Values(times))[len(times)/2]) / float64(time.Millisecond)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(bare), "sbatch-ms")
	b.ReportMetric(median(ours)-median(bare), "more-ms")
}
