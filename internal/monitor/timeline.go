package monitor

import (
	"time"

	"github.com/gpurun/gpurun/placement"
)

// maxPoints bounds the series of a job, however long it runs.
const maxPoints = 64

// A Point is a job's use of its GPUs, from some time until the next point. Unknown
// figures are nil.
type Point struct {
	Seconds float64 `json:"seconds"`
	// Bytes is the most that the job held on any one GPU.
	Bytes *int64 `json:"used_bytes"`
	// Utilization is the mean of its cards, whoever's work that was.
	Utilization *int64 `json:"utilization_percent"`
}

// A timeline is a job's samples, in ever wider stretches.
type timeline struct {
	stretches []stretch
	width     time.Duration
}

type stretch struct {
	at             time.Duration
	bytes          int64 // or Unknown
	busy, readings int64
}

func (a stretch) merge(b stretch) stretch {
	return stretch{a.at, max(a.bytes, b.bytes), a.busy + b.busy, a.readings + b.readings}
}

// add takes in the job's shares of its GPUs at one sample.
func (s *timeline) add(at time.Duration, gpus []*track) {
	sample := stretch{at: at, bytes: placement.Unknown}
	for _, t := range gpus {
		now := t.latest
		sample.bytes = max(sample.bytes, now.own)
		if now.gpu.Utilization != placement.Unknown {
			sample.busy += int64(now.gpu.Utilization)
			sample.readings++
		}
	}
	s.append(sample)
	if len(s.stretches) <= maxPoints {
		return
	}
	old := s.stretches
	s.stretches, s.width = nil, 2*at/maxPoints
	for _, part := range old {
		s.append(part)
	}
}

func (s *timeline) append(next stretch) {
	last := len(s.stretches) - 1
	if last >= 0 && next.at-s.stretches[last].at < s.width {
		s.stretches[last] = s.stretches[last].merge(next)
	} else {
		s.stretches = append(s.stretches, next)
	}
}

func (s *timeline) points() (points []Point) {
	for _, part := range s.stretches {
		p := Point{Seconds: part.at.Round(time.Millisecond).Seconds()}
		if part.bytes != placement.Unknown {
			p.Bytes = &part.bytes
		}
		if part.readings > 0 {
			p.Utilization = new(part.busy / part.readings)
		}
		points = append(points, p)
	}
	return points
}
