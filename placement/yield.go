package placement

import (
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
)

// maxSpanning bounds the jobs on several GPUs of which every combination is tried.
// With more, no job yields needlessly, but fewer others might have done.
const maxSpanning = 8

// A displacement looks for the jobs that must leave for one waiter.
type displacement struct {
	waiter *queued
	// gpus would fit it if every candidate left.
	gpus []*futureGPU
	// candidate says who may be chosen, and assumed who is taken to have left.
	candidate, assumed func(*family) bool
}

func isBorrower(job *family) bool { return job.borrows }
func isIdle(job *family) bool     { return job.idle }
func makesWay(job *family) bool   { return job.borrows || job.idle }
func nobody(*family) bool         { return false }

// makeRoom chooses who leaves for a waiter that does not fit, and marks them as gone.
// It returns the GPUs that the waiter will then have, or none if it would still not fit.
//
// A borrower goes on later and an idle job does not, so any number of borrowers are
// preferred to one idle job.
func (f future) makeRoom(w *queued, offered []*load, links []Link) []*load {
	vacated := func(g *futureGPU) *load { return g.vacated }
	gpus := f.fitting(w, offered, vacated)
	if gpus == nil && !w.Last {
		gpus = f.fitting(w, offered, func(g *futureGPU) *load { return g.bare })
		displacement{waiter: w, gpus: gpus, candidate: isIdle, assumed: isBorrower}.carryOut()
	}
	if gpus == nil {
		return nil
	}
	displacement{waiter: w, gpus: gpus, candidate: isBorrower, assumed: nobody}.carryOut()
	f.refresh()

	after := lists.Map(gpus, func(g *futureGPU) *load { return g.without(nobody) })
	picked, _ := pick(w.withinQuota(w.Request.fitting(after), links), links, w.Request.count())
	return picked
}

// fitting returns the GPUs that fit the waiter in one of their states, if it could
// start on them.
func (f future) fitting(w *queued, offered []*load, state func(*futureGPU) *load) []*futureGPU {
	var fit []*load
	for _, l := range offered {
		if l := state(f.of(l)); w.Request.obstacle(*l) == none {
			fit = append(fit, l)
		}
	}
	fit = onePerMemory(fit)
	if len(w.withinQuota(fit, nil)) < w.Request.count() {
		return nil
	}
	return lists.Map(fit, f.of)
}

func (d displacement) carryOut() {
	for _, job := range d.fewest() {
		job.gone = true
	}
}

// fewest returns the best set of candidates. Jobs on one GPU are chosen for each GPU
// apart, so only those that span several need to be tried in combination.
func (d displacement) fewest() []*family {
	spanning := d.spanning()
	best, _ := d.complete(spanning, spanning)
	if len(spanning) > maxSpanning {
		return d.spare(spanning, best)
	}
	for bits := range 1<<len(spanning) - 1 {
		var some []*family
		for i, job := range spanning {
			if bits&(1<<i) != 0 {
				some = append(some, job)
			}
		}
		set, enough := d.complete(some, spanning)
		if enough && byCost(set, best) < 0 {
			best = set
		}
	}
	return best
}

// spare lets each spanning job stay that can, starting with the last to be asked.
func (d displacement) spare(spanning, best []*family) []*family {
	leaving := spanning
	for _, spared := range slices.Backward(spanning) {
		rest := lists.Filter(leaving, func(job *family) bool { return job != spared })
		set, enough := d.complete(rest, spanning)
		if enough {
			leaving, best = rest, set
		}
	}
	return best
}

// spanning returns the candidates whose leaving may help on several GPUs.
func (d displacement) spanning() []*family {
	if d.waiter.Request.count() == 1 {
		return nil
	}
	var spanning []*family
	seen := map[*family]int{}
	for _, g := range d.gpus {
		for _, o := range d.candidatesOn(g) {
			seen[o.family]++
			if seen[o.family] == 2 {
				spanning = append(spanning, o.family)
			}
		}
	}
	slices.SortFunc(spanning, byRank)
	return spanning
}

func (d displacement) candidatesOn(g *futureGPU) []occupant {
	return lists.Filter(g.occupants, func(o occupant) bool { return !o.gone && d.candidate(o.family) })
}

// complete adds to some of the spanning jobs the best of the others.
func (d displacement) complete(some, spanning []*family) (set []*family, enough bool) {
	type option struct {
		leaving []*family
		isNew   bool // to the waiter's user
	}
	var options []option
	for _, g := range d.gpus {
		others := lists.Filter(d.candidatesOn(g), func(o occupant) bool { return !slices.Contains(spanning, o.family) })
		leaving, fits := d.fewestOn(g, some, others)
		if fits {
			options = append(options, option{leaving: leaving, isNew: d.waiter.isNew(g.vacated)})
		}
	}
	slices.SortStableFunc(options, func(a, b option) int { return byCost(a.leaving, b.leaving) })

	set = slices.Clone(some)
	lacking, room := d.waiter.Request.count(), d.waiter.room()
	for _, o := range options {
		overQuota := o.isNew && room <= 0
		if lacking == 0 || overQuota {
			continue
		}
		if o.isNew {
			room--
		}
		lacking--
		set = append(set, o.leaving...)
	}
	slices.SortFunc(set, byRank)
	return set, lacking == 0
}

// fewestOn returns the best of the occupants that make one GPU fit, by leaving with some.
func (d displacement) fewestOn(g *futureGPU, some []*family, occupants []occupant) (leaving []*family, fits bool) {
	enough := func(chosen []*family, more []occupant) bool {
		after := g.without(func(job *family) bool {
			isMore := slices.ContainsFunc(more, func(o occupant) bool { return o.family == job })
			return d.assumed(job) || isMore || slices.Contains(some, job) || slices.Contains(chosen, job)
		})
		return d.waiter.Request.obstacle(*after) == none
	}
	// The largest tell how many it takes.
	largest := slices.Clone(occupants)
	slices.SortStableFunc(largest, func(a, b occupant) int { return cmp.Compare(b.worth(), a.worth()) })
	needed := 0
	for !enough(nil, largest[:needed]) {
		if needed == len(largest) {
			return nil, false
		}
		needed++
	}
	// Each in turn is taken if the largest of the rest can still make up that number.
	for _, o := range occupants {
		if len(leaving) == needed {
			break
		}
		largest = slices.DeleteFunc(largest, func(other occupant) bool { return other.family == o.family })
		with := append(slices.Clone(leaving), o.family)
		if enough(with, largest[:needed-len(with)]) {
			leaving = with
		}
	}
	return leaving, true
}

func byRank(a, b *family) int { return cmp.Compare(a.rank, b.rank) }

// byCost orders sets that are sorted by rank: the smaller first, and then the one with
// the earlier families.
func byCost(a, b []*family) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), slices.CompareFunc(a, b, byRank))
}

// yielding returns the IDs of the jobs that must now leave these GPUs. An idle job may
// go back to work while it is warned, so borrowers are not asked until it is leaving.
func (f future) yielding(w *queued, picked []*load) []string {
	var leaving []*family
	for _, l := range picked {
		for _, o := range f.of(l).occupants {
			if o.gone && !slices.Contains(leaving, o.family) {
				leaving = append(leaving, o.family)
			}
		}
	}
	unsure := lists.Filter(leaving, func(job *family) bool { return job.idle && !job.Leaving })
	if len(unsure) > 0 && w.Last {
		return nil
	}
	if len(unsure) > 0 {
		leaving = unsure
	}
	slices.SortFunc(leaving, byRank)
	var ids []string
	for _, job := range leaving {
		ids = append(ids, job.ID)
	}
	return ids
}
