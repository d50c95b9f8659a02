package monitor

import (
	"math"
	"time"

	"github.com/gpurun/gpurun/placement"
)

// A Use is what a job has made of one of its GPUs so far. Either figure may be
// placement.Unknown.
type Use struct {
	// Peak is 0 only for a job that was shown to hold nothing.
	Peak int64
	// Utilization is the card's mean, in percent, whoever's work that was.
	Utilization int
}

// A meter keeps what a Use needs beyond the peak.
type meter struct {
	last time.Duration // the previous sample
	// busy is percent times seconds, over the seconds in which that was known.
	busy, seconds float64
	// empty is for how long the job was shown to hold nothing. That is no proof if it
	// may ever have held memory unseen.
	empty       time.Duration
	mayHaveHeld bool
}

// observe lets a sample stand for the time since the one before, but not for all of
// a suspension.
func (m *meter) observe(at time.Duration, now share, launch placement.GPU) {
	covered := min(at-m.last, 2*slowest)
	m.last = at
	if now.gpu.Utilization != placement.Unknown {
		m.busy += float64(now.gpu.Utilization) * covered.Seconds()
		m.seconds += covered.Seconds()
	}
	// Where the driver lists nobody, the job's memory shows as a rise without an owner.
	if now.own == 0 && unlisted(now.gpu) <= unlisted(launch)+firstRise {
		m.empty += covered
	} else {
		m.mayHaveHeld = true
	}
}

func unlisted(g placement.GPU) int64 {
	return max(0, g.Used-g.Held(func(placement.Process) bool { return true }))
}

// uses returns a Use for each GPU that the job was given.
func (w *watcher) uses() []Use {
	uses := make([]Use, len(w.gpus))
	for i, t := range w.gpus {
		uses[i] = Use{Peak: t.peak, Utilization: placement.Unknown}
		if t.meter.empty >= settleTime && !t.meter.mayHaveHeld {
			uses[i].Peak = 0
		}
		if t.meter.seconds > 0 {
			uses[i].Utilization = int(math.Round(t.meter.busy / t.meter.seconds))
		}
	}
	return uses
}
