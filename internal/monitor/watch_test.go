package monitor

import (
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/gpurun/gpurun/placement"
)

// A series gives the job's MiB and the card's utilisation at a second.
type series func(s float64) (mib, busy float64)

func memory(f func(s float64) float64) series {
	return func(s float64) (float64, float64) { return f(s), 70 }
}

func utilisation(f func(s float64) float64) series {
	return func(s float64) (float64, float64) { return 4000, f(s) }
}

// play samples a series every 5 s on a 24 GiB card, and returns the first note.
func play(f series, length time.Duration, noise float64, seed uint64) (note Note, at time.Duration, w *watcher) {
	random := rand.New(rand.NewPCG(seed, 0))
	g := placement.GPU{UUID: "GPU-a", Total: 24 << 30, Free: 24 << 30, Listed: true}
	w = newWatcher(placement.Choice{GPUs: []placement.GPU{g}, Shares: []placement.Share{{}}}, time.Minute)
	for ; at < length; at += 5*time.Second + time.Duration(random.IntN(50))*time.Millisecond {
		mib, busy := f(at.Seconds())
		if mib > 0 {
			mib += noise * random.Float64()
		}
		g.Used, g.Utilization = int64(mib)<<20, int(busy)
		g.Free, g.Processes = g.Total-g.Used, []placement.Process{{PID: 1, Bytes: g.Used}}
		if notes := w.observe(at, placement.Snapshot{GPUs: []placement.GPU{g}}, func(placement.Process) bool { return true }); len(notes) > 0 {
			return notes[0], at, w
		}
	}
	return note, at, w
}

func TestDetectors(t *testing.T) {
	// These series are made by formula, in the shapes of the reports behind each note.
	for name, c := range map[string]struct {
		series series
		want   Kind
		by     time.Duration
	}{
		"a steady leak":              {memory(func(s float64) float64 { return 4000 + 3*s }), Growth, 6 * time.Minute},
		"a slow leak":                {memory(func(s float64) float64 { return 4000 + s/4 }), Growth, time.Hour},
		"a leak that starts late":    {memory(func(s float64) float64 { return 4000 + 3*max(0, s-3600) }), Growth, 70 * time.Minute},
		"more kept after each round": {memory(func(s float64) float64 { return 2000 + 400*math.Floor(s/120) + 20*math.Mod(s, 120) }), Growth, 25 * time.Minute},
		"a step at each epoch":       {memory(func(s float64) float64 { return 4000 + 900*math.Floor(s/600) }), Growth, 80 * time.Minute},

		"a plateau":             {series: memory(func(float64) float64 { return 9000 })},
		"a warm-up ramp":        {series: memory(func(s float64) float64 { return 500 + 100*min(s, 120) })},
		"a cache that fills":    {series: memory(func(s float64) float64 { return 20000 - 18000*math.Exp(-s/90) })},
		"a late start":          {series: memory(func(s float64) float64 { return 100 * min(max(0, s-900), 90) })},
		"a sawtooth":            {series: memory(func(s float64) float64 { return 4000 + 100*math.Mod(s, 45) })},
		"a slow sawtooth":       {series: memory(func(s float64) float64 { return 4000 + 50*math.Mod(s, 150) })},
		"a step for validation": {series: memory(func(s float64) float64 { return 4000 + 6000*min(1, math.Floor(s/700)) })},

		"a GPU that waits":          {utilisation(func(float64) float64 { return 0 }), Idle, 6 * time.Minute},
		"a GPU that rarely works":   {utilisation(func(s float64) float64 { return 60 * math.Floor(math.Mod(s, 60)/58) }), Idle, 6 * time.Minute},
		"a hang after an hour":      {utilisation(func(s float64) float64 { return 90 * max(0, 1-math.Floor(s/3600)) }), Idle, 66 * time.Minute},
		"a pause for a checkpoint":  {series: utilisation(func(s float64) float64 { return 90 * min(1, math.Floor(math.Mod(s, 900)/180)) })},
		"no figure for utilisation": {series: utilisation(func(float64) float64 { return placement.Unknown })},
		"no memory held":            {series: func(float64) (float64, float64) { return 0, 0 }},
	} {
		for seed, noise := range []float64{0, 30, 200, 200} {
			if note, at, _ := play(c.series, 2*time.Hour, noise, uint64(seed)); note.Kind != c.want || c.want != "" && at > c.by {
				t.Errorf("%s, with %g MiB of noise: %q at %v, want %q by %v", name, noise, note.Kind, at, c.want, c.by)
			}
		}
	}
}

func TestGrowthGivesTheRateAndTheTimeLeft(t *testing.T) {
	note, _, _ := play(memory(func(s float64) float64 { return 4000 + 5*s }), time.Hour, 0, 0)
	if !regexp.MustCompile(`grows by (29\d|30\d) MiB a minute, and GPU 0 will be full in about 1h[4-7]m`).MatchString(note.Text) {
		t.Error(note.Text)
	}
}

func TestALongJobsSeriesStaysSmall(t *testing.T) {
	_, _, w := play(memory(func(float64) float64 { return 9000 }), 48*time.Hour, 100, 0)
	if n := slices.Max([]int{len(w.gpus[0].growth.buckets), len(w.gpus[0].idle.samples)}); n > maxBuckets {
		t.Errorf("%d samples are kept", n)
	}
}
