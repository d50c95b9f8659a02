package monitor

import (
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	// idleBelow is a mean utilisation, in percent.
	idleBelow = 5
	// worthNoting is the least memory whose idling is worth a note.
	worthNoting = 256 * text.MiB
	// leastSamples are needed across the window.
	leastSamples = 20
)

// idleness averages utilisation over a sliding window. The figure is the whole
// card's, so when it is low, so is the job's.
type idleness struct {
	samples []busy
}

type busy struct {
	at      time.Duration
	percent int
}

func (w *idleness) observe(at time.Duration, own int64, percent int, warmUp time.Duration) (lasted time.Duration, mean float64, idle bool) {
	if own < worthNoting || percent == placement.Unknown {
		w.samples = nil
		return 0, 0, false
	}
	window := 5 * warmUp
	w.samples = append(w.samples, busy{at, percent})
	for len(w.samples) > 1 && at-w.samples[1].at >= window {
		w.samples = w.samples[1:]
	}
	// A few samples across a suspension say nothing of the time between them.
	lasted = at - w.samples[0].at
	if lasted < window || len(w.samples) < leastSamples {
		return lasted, 0, false
	}
	for _, s := range w.samples {
		mean += float64(s.percent)
	}
	mean /= float64(len(w.samples))
	return lasted, mean, mean < idleBelow
}
