package totals

import (
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/internal/usage"
)

// A span is a stretch of time, in Unix milliseconds.
type span struct{ from, to int64 }

func spanOf(p usage.Period) span { return span{p.From.UnixMilli(), p.To.UnixMilli()} }
func spanOfRun(r usage.Run) span { return span{r.Start.UnixMilli(), r.End.UnixMilli()} }

func (s span) within(bounds span) span {
	from := max(s.from, bounds.from)
	return span{from, max(from, min(s.to, bounds.to))}
}

func (s span) seconds() float64 { return float64(s.to-s.from) / 1000 }

// A union is the time that any of some spans covers.
type union struct{ spans []span }

func (u *union) add(s span) {
	// Merging before each growth keeps only the gaps in memory.
	if len(u.spans) == cap(u.spans) {
		u.merge()
		u.spans = slices.Grow(u.spans, len(u.spans)/2)
	}
	u.spans = append(u.spans, s)
}

// merge leaves the spans in order and apart.
func (u *union) merge() {
	slices.SortFunc(u.spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	merged := u.spans[:0]
	for _, s := range u.spans {
		last := len(merged) - 1
		if last >= 0 && s.from <= merged[last].to {
			merged[last].to = max(merged[last].to, s.to)
		} else {
			merged = append(merged, s)
		}
	}
	u.spans = merged
}

func (u *union) seconds() float64 {
	u.merge()
	var millis int64
	for _, s := range u.spans {
		millis += s.to - s.from
	}
	return float64(millis) / 1000
}
