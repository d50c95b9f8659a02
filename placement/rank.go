package placement

import (
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
)

// maxTied bounds the links to read, which grow with its square.
const maxTied = 16

// tieMargin is 2% of the card.
func (l load) tieMargin() int64 { return l.gpu.Total / 50 }

// utilization takes a GPU that does not say for a busy one.
func (l load) utilization() int {
	if l.gpu.Utilization == Unknown {
		return 100
	}
	return l.gpu.Utilization
}

// byTieBreak orders near ties. Desktops and unwrapped jobs land on GPU 0, so the
// higher index goes first.
func byTieBreak(a, b *load) int {
	return cmp.Or(cmp.Compare(a.gpu.Marked, b.gpu.Marked), cmp.Compare(a.utilization(), b.utilization()), cmp.Compare(b.gpu.Index, a.gpu.Index))
}

func byScore(a, b *load) int { return cmp.Or(cmp.Compare(b.score(), a.score()), byTieBreak(a, b)) }

// pick takes n of the GPUs that fit, or none. tied is as in a Choice.
func pick(fit []*load, links []Link, n int) (picked []*load, tied []string) {
	if len(fit) < n {
		return nil, nil
	}
	slices.SortStableFunc(fit, byScore)
	if n > 1 {
		fit = oneModel(wholeCards(fit, n), n)
	}
	sure, near := splitAtPlace(fit, n)
	open := n - len(sure)
	picked = slices.Concat(sure, near[:open])
	if n == 1 || len(near) == open {
		return picked, nil
	}

	near = near[:min(len(near), max(open, maxTied))]
	contenders := slices.Concat(sure, near)
	distances := newDistances(links)
	if distances.cover(contenders) {
		return distances.closest(sure, near, n), nil
	}
	return picked, lists.Map(contenders, func(l *load) string { return l.gpu.UUID })
}

// splitAtPlace divides sorted GPUs into those well ahead of the n-th, and those
// near it, which compete.
func splitAtPlace(sorted []*load, n int) (sure, near []*load) {
	for _, l := range sorted {
		lead := l.score() - sorted[n-1].score()
		margin := max(1, l.tieMargin())
		switch {
		case lead >= margin:
			sure = append(sure, l)
		case lead > -margin:
			near = append(near, l)
		}
	}
	slices.SortStableFunc(near, byTieBreak)
	return sure, near
}

// wholeCards leaves out MIG instances if there are n GPUs without them. Instances
// have no peer-to-peer access, which most programs for several GPUs want.
func wholeCards(loads []*load, n int) []*load {
	whole := lists.Filter(loads, func(l *load) bool { return l.gpu.MIG == nil })
	if len(whole) < n {
		return loads
	}
	return whole
}

// oneModel narrows sorted GPUs to the freest model of which there are n.
func oneModel(sorted []*load, n int) []*load {
	seen := map[string]int{}
	for _, l := range sorted {
		model := l.gpu.Name
		seen[model]++
		// The first model to reach n has the freest n-th card, which bounds the job.
		if seen[model] == n {
			return lists.Filter(sorted, func(other *load) bool { return other.gpu.Name == model })
		}
	}
	return sorted
}

// distances holds each link, by its UUIDs in both orders.
type distances map[[2]string]int

func newDistances(links []Link) distances {
	d := make(distances, 2*len(links))
	for _, l := range links {
		d[[2]string{l.A, l.B}] = l.Distance
		d[[2]string{l.B, l.A}] = l.Distance
	}
	return d
}

// cover reports whether every pair of these GPUs has a link.
func (d distances) cover(loads []*load) bool {
	for i, a := range loads {
		for _, b := range loads[:i] {
			if _, known := d[[2]string{a.gpu.UUID, b.gpu.UUID}]; !known {
				return false
			}
		}
	}
	return true
}

// from adds up the distances from l to each member of a set.
func (d distances) from(l *load, set []*load) (sum int) {
	for _, member := range set {
		sum += d[[2]string{l.gpu.UUID, member.gpu.UUID}]
	}
	return sum
}

// closest grows a set of n from each candidate in turn, always adding the nearest
// one, and returns the tightest.
func (d distances) closest(sure, candidates []*load, n int) []*load {
	var best []*load
	var bestSpread int
	for _, seed := range candidates {
		set := append(slices.Clone(sure), seed)
		spread := d.from(seed, sure)
		for len(set) < n {
			rest := lists.Filter(candidates, func(l *load) bool { return !slices.Contains(set, l) })
			nearest := slices.MinFunc(rest, func(a, b *load) int { return cmp.Compare(d.from(a, set), d.from(b, set)) })
			spread += d.from(nearest, set)
			set = append(set, nearest)
		}
		if best == nil || spread < bestSpread {
			best, bestSpread = set, spread
		}
	}
	return best
}
