package placement

import (
	"cmp"
	"slices"
)

// maxTied bounds the links to read, which grow with its square.
const maxTied = 16

// tieMargin is 2% of the card.
func (l load) tieMargin() int64 { return l.gpu.Total / 50 }

func (l load) busyness() int {
	if l.gpu.Utilization == Unknown {
		return 100
	}
	return l.gpu.Utilization
}

// byCalm orders near ties. Desktops and unwrapped jobs land on GPU 0, so the
// higher index goes first.
func byCalm(a, b *load) int {
	return cmp.Or(cmp.Compare(a.busyness(), b.busyness()), cmp.Compare(b.gpu.Index, a.gpu.Index))
}

// pick takes n of the GPUs that fit, or none.
func pick(fit []*load, links []Link, n int) (picked []*load, tied []string) {
	if len(fit) < n {
		return nil, nil
	}
	slices.SortStableFunc(fit, func(a, b *load) int { return cmp.Or(cmp.Compare(b.score(), a.score()), byCalm(a, b)) })
	if n > 1 {
		fit = oneModel(fit, n)
	}
	// Those well ahead of the last place are in. Those near it compete.
	var near []*load
	last := fit[n-1].score()
	for _, l := range fit {
		if lead := l.score() - last; lead > 0 && lead >= l.tieMargin() {
			picked = append(picked, l)
		} else if lead == 0 || -lead < l.tieMargin() {
			near = append(near, l)
		}
	}
	slices.SortStableFunc(near, byCalm)
	open := n - len(picked)
	if n == 1 || len(near) == open {
		return append(picked, near[:open]...), nil
	}
	near = near[:min(len(near), max(open, maxTied))]
	distance, complete := distances(slices.Concat(picked, near), links)
	if !complete {
		for _, l := range slices.Concat(picked, near) {
			tied = append(tied, l.gpu.UUID)
		}
		return append(picked, near[:open]...), tied
	}
	return closest(picked, near, n, distance), nil
}

// oneModel narrows sorted GPUs to the freest model of which there are n.
func oneModel(sorted []*load, n int) []*load {
	byModel := map[string][]*load{}
	best := ""
	found := false
	// The first model to reach n has the freest n-th card, which bounds the job.
	for _, l := range sorted {
		name := l.gpu.Name
		if byModel[name] = append(byModel[name], l); !found && len(byModel[name]) == n {
			best, found = name, true
		}
	}
	if !found {
		return sorted
	}
	return byModel[best]
}

func distances(loads []*load, links []Link) (distance func(a, b *load) int, complete bool) {
	known := make(map[[2]string]int, 2*len(links))
	for _, l := range links {
		known[[2]string{l.A, l.B}], known[[2]string{l.B, l.A}] = l.Distance, l.Distance
	}
	for i, a := range loads {
		for _, b := range loads[:i] {
			if _, ok := known[[2]string{a.gpu.UUID, b.gpu.UUID}]; !ok {
				return nil, false
			}
		}
	}
	return func(a, b *load) int { return known[[2]string{a.gpu.UUID, b.gpu.UUID}] }, true
}

// closest grows a set from each candidate in turn, always adding the nearest
// one, and returns the tightest.
func closest(sure, near []*load, n int, distance func(a, b *load) int) []*load {
	to := func(set []*load, l *load) (sum int) {
		for _, member := range set {
			sum += distance(member, l)
		}
		return sum
	}
	var best []*load
	var bestSpread int
	for _, seed := range near {
		set, spread := append(slices.Clone(sure), seed), to(sure, seed)
		for len(set) < n {
			rest := slices.DeleteFunc(slices.Clone(near), func(l *load) bool { return slices.Contains(set, l) })
			next := slices.MinFunc(rest, func(a, b *load) int { return cmp.Compare(to(set, a), to(set, b)) })
			spread += to(set, next)
			set = append(set, next)
		}
		if best == nil || spread < bestSpread {
			best, bestSpread = set, spread
		}
	}
	return best
}
