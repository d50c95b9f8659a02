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
	c := newFutureGPU(s, tree, tree.load(s, g), tenantsOf(tree))
	return c.without(isBorrower).available
}

// A tenant is a job with all that it has launched, which would leave together.
type tenant struct {
	Claim
	borrows, idle bool
	// rank is its place in the order in which tenants are asked to leave.
	rank int
	// gone means that it is leaving, or has been chosen to.
	gone bool
}

// tenantsOf ranks borrowers by the most recent start, and others by the longest
// idleness.
func tenantsOf(tree claimTree) []*tenant {
	// A job inside a borrower is as good as a borrower, and so displaces nobody.
	mayDisplace := !slices.ContainsFunc(tree.ancestors, isPreemptible)
	tenants := make([]*tenant, len(tree.others))
	for i, c := range tree.others {
		t := &tenant{Claim: c}
		if mayDisplace && c.ID != "" && !c.Abandoned {
			t.gone = c.Leaving
			t.borrows = c.Preemptible
			t.idle = !c.Preemptible && !c.IdleSince.IsZero()
		}
		tenants[i] = t
	}
	slices.SortFunc(tenants, func(a, b *tenant) int {
		byIdleness := 0
		if a.idle && b.idle {
			byIdleness = a.IdleSince.Compare(b.IdleSince)
		}
		return cmp.Or(trueFirst(a.idle, b.idle), byIdleness, b.Since.Compare(a.Since), cmp.Compare(a.ID, b.ID))
	})
	for i, t := range tenants {
		t.rank = i
	}
	return tenants
}

// A stay is a tenant's part on one GPU.
type stay struct {
	*tenant
	tally tally
}

// worth is how much its leaving does for a job that needs memory.
func (s stay) worth() int64 {
	if s.tally.exclusive {
		return math.MaxInt64
	}
	return s.tally.taken + s.tally.pending + s.tally.unseen
}

// An arrival is a waiter's part on a GPU that it has been given or promised.
type arrival struct {
	request Request
	share   Share
}

// A futureGPU tells what a GPU would offer if some of its jobs left.
type futureGPU struct {
	pooled GPU
	// twins has the other compute instances of its memory, without their processes,
	// which are in pooled.
	twins    Snapshot
	tree     claimTree
	stays    []stay // by rank
	arrivals []arrival
	heldBack bool

	// vacated is its load without borrowers, and bare without idle jobs either. Most
	// waiters are answered from these.
	vacated, bare *load
}

func newFutureGPU(s Snapshot, tree claimTree, now *load, tenants []*tenant) *futureGPU {
	pooled, uuids := s.pooled(now.gpu)
	f := &futureGPU{pooled: pooled, tree: tree, twins: Snapshot{ManyInstances: s.ManyInstances}}
	for _, uuid := range uuids[1:] {
		twin, _ := s.Find(uuid)
		twin.Processes = nil
		f.twins.GPUs = append(f.twins.GPUs, twin)
	}
	for _, t := range tenants {
		sum := tree.tally(t.Claim, pooled, uuids)
		hasProcess := slices.ContainsFunc(pooled.Processes, sum.owns)
		if sum.jobs > 0 || hasProcess {
			f.stays = append(f.stays, stay{tenant: t, tally: sum})
		}
	}
	return f
}

func (t tally) owns(p Process) bool { return slices.Contains(t.pids, p.PID) }

func (f *futureGPU) refresh() {
	f.vacated = f.without(isBorrower)
	f.bare = f.without(makesWay)
}

// without returns the load once the tenants that are gone, and those that match,
// have left, and the arrivals have come.
func (f *futureGPU) without(leaves func(*tenant) bool) *load {
	tree := f.tree
	tree.others = nil
	var leaving, staying tally
	for _, s := range f.stays {
		if s.gone || leaves(s.tenant) {
			leaving.add(s.tally)
		} else {
			staying.add(s.tally)
			tree.others = append(tree.others, s.Claim)
		}
	}
	l := tree.load(f.twins, tree.release(f.pooled, leaving, staying))
	for _, a := range f.arrivals {
		l.admit(a.request, a.share)
	}
	l.heldBack = f.heldBack
	return l
}

// release returns g as it should be once some jobs have left.
func (t claimTree) release(g GPU, leaving, staying tally) GPU {
	if g.Free == Unknown {
		return g
	}
	// What a job that cannot be watched holds is at most what the others may not.
	unexplained := g.Used - leaving.taken - staying.taken - staying.unseen
	freed := leaving.taken + max(0, min(leaving.unseen, unexplained))
	freed = min(freed, g.Used)
	g.Used -= freed
	g.Free += freed
	g.Processes = filter(g.Processes, func(p Process) bool {
		mayBeUnseen := leaving.unseen > 0 && t.competes(p) && !staying.owns(p)
		return !leaving.owns(p) && !mayBeUnseen
	})
	// Running jobs have a little unlisted memory, which goes with them.
	g.Overhead *= int64(1 + leaving.jobs)
	return g
}

// A future is the machine's GPUs, by UUID, once the jobs that make way have gone. It
// is nil where no job would.
type future map[string]*futureGPU

func newFuture(s Snapshot, tree claimTree, loads []*load) future {
	tenants := tenantsOf(tree)
	f := make(future, len(loads))
	for _, l := range loads {
		f[l.gpu.UUID] = newFutureGPU(s, tree, l, tenants)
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
	return g != nil && slices.ContainsFunc(g.stays, func(s stay) bool { return makesWay(s.tenant) })
}

// vacated returns l as it would be without borrowers.
func (f future) vacated(l *load) *load {
	if g := f.of(l); g != nil {
		return g.vacated
	}
	return l
}
