package monitor

import (
	"testing"
	"time"
)

func TestATimelineStaysSmallAndKeepsItsPeak(t *testing.T) {
	spike := func(s float64) float64 {
		if s > 3600 && s < 3610 {
			return 20000
		}
		return 9000
	}
	_, _, w := play(memory(spike), 48*time.Hour, 0, 0)
	points := w.series.points()
	most := int64(0)
	for _, p := range points {
		most = max(most, *p.Bytes)
	}
	if n := len(points); n > maxPoints || n < maxPoints/4 || most != 20000<<20 || points[n-1].Seconds < 44*3600 {
		t.Errorf("%d points, up to %d MiB and %g s", n, most>>20, points[n-1].Seconds)
	}
}
