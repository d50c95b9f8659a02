package monitor

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// maxBuckets bounds the history of a job, however long it runs.
	maxBuckets = 256
	// parts is how many stretches in a row must each lie above the last.
	parts = 6
	// farOff is too far ahead for a full card to be worth a warning.
	farOff = 7 * 24 * time.Hour
)

// A bucket is the range of a job's memory over a stretch of time.
type bucket struct {
	at        time.Duration
	low, high int64
}

// growth looks for a floor that keeps rising. A sawtooth comes back to its
// floor, a plateau stays on it, and a warm-up flattens out.
type growth struct {
	buckets []bucket
	width   time.Duration
}

// observe returns the growth in bytes a second, or 0 if there is none.
func (g *growth) observe(at time.Duration, bytes int64, warmUp time.Duration, total int64) float64 {
	g.width = max(g.width, warmUp/15)
	if n := len(g.buckets); n > 0 && at-g.buckets[n-1].at < g.width {
		last := &g.buckets[n-1]
		last.low, last.high = min(last.low, bytes), max(last.high, bytes)
		return 0
	}
	if len(g.buckets) == maxBuckets {
		g.halve()
	}
	g.buckets = append(g.buckets, bucket{at, bytes, bytes})

	// A leak may start late, or rise in steps that are far apart.
	least := max(64*text.MiB, total/100)
	for n := len(g.buckets); n >= 2*parts; n = n * 3 / 4 {
		earlier, window := g.buckets[:len(g.buckets)-n], g.buckets[len(g.buckets)-n:]
		if at-window[0].at < 2*warmUp {
			break
		}
		if rate := steadyRise(earlier, window, least); rate > 0 {
			return rate
		}
	}
	return 0
}

func (g *growth) halve() {
	for i := range len(g.buckets) / 2 {
		g.buckets[i] = envelope(g.buckets[2*i : 2*i+2])
	}
	g.buckets = g.buckets[:len(g.buckets)/2]
	g.width = max(2*g.width, g.buckets[1].at-g.buckets[0].at)
}

func envelope(buckets []bucket) bucket {
	e := buckets[0]
	for _, b := range buckets {
		e.low, e.high = min(e.low, b.low), max(e.high, b.high)
	}
	return e
}

func steadyRise(earlier, window []bucket, least int64) float64 {
	var part [parts]bucket
	for i := range part {
		part[i] = envelope(window[i*len(window)/parts : (i+1)*len(window)/parts])
	}
	first, last := part[0], part[parts-1]
	rise := last.low - first.low
	// Samples that drift along a sawtooth make a rise that is small beside its teeth.
	if rise < max(least, (first.high-first.low)/2) || last.high-first.high < rise/2 {
		return 0
	}
	for i := 1; i < parts; i++ {
		if part[i].low-part[i-1].low < rise/(4*parts) {
			return 0
		}
	}
	flattening := 4*(last.low-part[parts-3].low) < 3*(part[2].low-first.low)
	if before := earlier[max(0, len(earlier)-len(window)):]; len(before) > 0 {
		flattening = flattening || first.low-before[0].low > 2*rise
	}
	// The rising side of a slow sawtooth only returns to where it has been.
	beenThere := slices.ContainsFunc(earlier, func(b bucket) bool { return b.high >= last.high-rise/parts })
	if flattening || beenThere {
		return 0
	}
	return float64(rise) / (last.at - first.at).Seconds()
}
