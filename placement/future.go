package placement

import (
	"cmp"
	"math"
	"slices"
)

// AvailableAfterYield is like [Snapshot.Available], but with the borrowers gone: it
// is what an ordinary job could get.
func (s Snapshot) AvailableAfterYield(g GPU, claims []Claim) int64 {
	tree := newClaimTree(claims, "")
	later := newFutureGPU(s, tree, tree.load(s, g), familiesOf(tree))
	return later.without(isBorrower).available
}

// A family is a job with all that it has launched, which would leave together.
type family struct {
	Claim
	borrows, idle bool
	// rank is its place in the order in which families are asked to leave.
	rank int
	// gone means that it is leaving, or has been chosen to.
	gone bool
}

// familiesOf ranks borrowers by the most recent start, and others by the longest
// idleness.
func familiesOf(tree claimTree) []*family {
	// A job inside a borrower is as good as a borrower, and so displaces nobody.
	mayDisplace := !slices.ContainsFunc(tree.ancestors, isPreemptible)
	families := make([]*family, len(tree.others))
	for i, c := range tree.others {
		job := &family{Claim: c}
		if mayDisplace && c.ID != "" && !c.Abandoned {
			job.gone = c.Leaving
			job.borrows = c.Preemptible
			job.idle = !c.Preemptible && !c.IdleSince.IsZero()
		}
		families[i] = job
	}
	slices.SortFunc(families, func(a, b *family) int {
		byIdleness := 0
		if a.idle && b.idle {
			byIdleness = a.IdleSince.Compare(b.IdleSince)
		}
		return cmp.Or(trueFirst(a.idle, b.idle), byIdleness, b.Since.Compare(a.Since), cmp.Compare(a.ID, b.ID))
	})
	for i, job := range families {
		job.rank = i
	}
	return families
}

// An occupant is a family's part on one GPU.
type occupant struct {
	*family
	tally tally
}

// worth is how much its leaving does for a job that needs memory.
func (o occupant) worth() int64 {
	if o.tally.exclusive {
		return math.MaxInt64
	}
	return o.tally.taken + o.tally.pending + o.tally.unseen
}

// An arrival is a waiter's part on a GPU that it has been given or owed.
type arrival struct {
	request Request
	share   Share
}

// A futureGPU tells what a GPU would offer if some of its jobs left.
type futureGPU struct {
	pooled GPU
	// twins has the other compute instances of its memory, without their processes,
	// which are in pooled.
	twins     Snapshot
	tree      claimTree
	occupants []occupant // by rank
	arrivals  []arrival
	heldBack  bool

	// vacated is its load without borrowers, and bare without idle jobs either. Most
	// waiters are answered from these.
	vacated, bare *load
}

func newFutureGPU(s Snapshot, tree claimTree, now *load, families []*family) *futureGPU {
	pooled, uuids := s.pooled(now.gpu)
	g := &futureGPU{pooled: pooled, tree: tree, twins: Snapshot{ManyInstances: s.ManyInstances}}
	for _, uuid := range uuids[1:] {
		twin, _ := s.Find(uuid)
		twin.Processes = nil
		g.twins.GPUs = append(g.twins.GPUs, twin)
	}
	for _, job := range families {
		sum := tree.tally(job.Claim, pooled, uuids)
		hasProcess := slices.ContainsFunc(pooled.Processes, sum.owns)
		if sum.jobs > 0 || hasProcess {
			g.occupants = append(g.occupants, occupant{family: job, tally: sum})
		}
	}
	return g
}

func (t tally) owns(p Process) bool { return slices.Contains(t.pids, p.PID) }

func (g *futureGPU) refresh() {
	g.vacated = g.without(isBorrower)
	g.bare = g.without(makesWay)
}

// without returns the load once the families that are gone, and those that match,
// have left, and the arrivals have come.
func (g *futureGPU) without(leaves func(*family) bool) *load {
	tree := g.tree
	tree.others = nil
	var leaving, staying tally
	for _, o := range g.occupants {
		if o.gone || leaves(o.family) {
			leaving.add(o.tally)
		} else {
			staying.add(o.tally)
			tree.others = append(tree.others, o.Claim)
		}
	}
	l := tree.load(g.twins, tree.release(g.pooled, leaving, staying))
	for _, a := range g.arrivals {
		l.admit(a.request, a.share)
	}
	l.heldBack = g.heldBack
	return l
}

// A future is the machine's GPUs, by UUID, once the jobs that make way have gone. It
// is nil where no job would.
type future map[string]*futureGPU

func newFuture(s Snapshot, tree claimTree, loads []*load) future {
	families := familiesOf(tree)
	f := make(future, len(loads))
	for _, l := range loads {
		f[l.gpu.UUID] = newFutureGPU(s, tree, l, families)
	}
	f.refresh()
	return f
}

func (f future) refresh() {
	for _, g := range f {
		g.refresh()
	}
}

func (f future) of(l *load) *futureGPU { return f[l.gpu.UUID] }

// admit notes a job that will be on a GPU's memory.
func (f future) admit(l *load, r Request, share Share) {
	if g := f.of(l); g != nil {
		g.arrivals = append(g.arrivals, arrival{request: r, share: share})
		g.refresh()
	}
}

func (f future) holdBack(l *load) {
	if g := f.of(l); g != nil {
		g.heldBack, g.vacated.heldBack, g.bare.heldBack = true, true, true
	}
}

// canBeVacated reports whether any job on the GPU would make way.
func (f future) canBeVacated(l *load) bool {
	g := f.of(l)
	return g != nil && slices.ContainsFunc(g.occupants, func(o occupant) bool { return makesWay(o.family) })
}

// vacated returns l as it would be without borrowers.
func (f future) vacated(l *load) *load {
	if g := f.of(l); g != nil {
		return g.vacated
	}
	return l
}
