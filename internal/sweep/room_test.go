package sweep

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
)

// Whatever the machine starts, the feeder keeps within its limits and never leaves it idle.
func TestRoom(t *testing.T) {
	const cores = 4
	waiting := history.Run{Queued: new(time.Now())}
	rapid.Check(t, func(t *rapid.T) {
		var spec job.Spec
		spec.Count, spec.MaxRunning = rapid.IntRange(0, 1).Draw(t, "GPUs"), rapid.IntRange(0, 20).Draw(t, "max")
		running := history.Run{Queued: waiting.Queued, Waited: new(0.0), GPUs: make([]history.GPU, spec.Count)}
		limit := mostAtOnce
		switch {
		case spec.MaxRunning > 0:
			limit = spec.MaxRunning
		case spec.Count == 0:
			limit = cores
		}

		started, queued := 0, 0
		for range 40 {
			more, _ := room(spec, slices.Concat(slices.Repeat([]history.Run{running}, started), slices.Repeat([]history.Run{waiting}, queued)), 0, cores)
			queued += more
			if started+queued > limit || queued > mostAhead || started+queued < limit && queued < fewestAhead {
				t.Fatalf("%d run and %d wait, with a limit of %d", started, queued, limit)
			}
			starts := rapid.IntRange(0, queued).Draw(t, "starts")
			started, queued = started+starts-rapid.IntRange(0, min(started, 3)).Draw(t, "ends"), queued-starts
		}
	})
}
