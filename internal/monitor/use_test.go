package monitor

import (
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

func TestUse(t *testing.T) {
	const unknown = placement.Unknown
	type sample struct {
		seconds, percent int
		own, unlisted    int64
	}
	steady := func(seconds int, unlisted int64) (samples []sample) {
		for at := 5; at <= seconds; at += 5 {
			samples = append(samples, sample{at, 0, 0, unlisted})
		}
		return samples
	}
	for name, c := range map[string]struct {
		samples []sample
		want    Use
	}{
		"no sample":                      {nil, Use{unknown, unknown}},
		"the mean is over time":          {[]sample{{1, 0, 0, 0}, {2, 0, 0, 0}, {10, 100, text.GiB, 0}}, Use{text.GiB, 80}},
		"an unknown figure is not 0":     {[]sample{{5, unknown, text.GiB, 0}, {10, 60, text.GiB, 0}}, Use{text.GiB, 60}},
		"a suspension is not filled in":  {[]sample{{10, 0, text.GiB, 0}, {9000, 100, text.GiB, 0}}, Use{text.GiB, 50}},
		"it held nothing":                {steady(30, 0), Use{0, 0}},
		"it was too short to tell":       {steady(25, 0), Use{unknown, 0}},
		"the driver may not have listed": {steady(60, text.GiB), Use{unknown, 0}},
	} {
		g := placement.GPU{UUID: "GPU-a", Total: 24 * text.GiB, Listed: true}
		w := newWatcher(placement.Choice{GPUs: []placement.GPU{g}, Shares: []placement.Share{{}}}, time.Minute)
		for _, s := range c.samples {
			g.Used, g.Utilization = s.own+s.unlisted, s.percent
			g.Processes = []placement.Process{{PID: 1, Bytes: s.own}}
			w.observe(time.Duration(s.seconds)*time.Second, placement.Snapshot{GPUs: []placement.GPU{g}}, func(placement.Process) bool { return true })
		}
		if got := w.uses()[0]; got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
