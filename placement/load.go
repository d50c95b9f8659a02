package placement

import (
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
)

// Available returns the memory of g that is neither used nor reserved, or Unknown.
func (s Snapshot) Available(g GPU, claims []Claim) int64 {
	return newClaimTree(claims, "").load(s, g).available
}

// A load is what one GPU has to offer to a request.
type load struct {
	gpu      GPU
	capacity int64 // the most that the request could ever have
	// singleInstance marks a MIG instance that a job cannot use beside another GPU.
	singleInstance bool
	// parent is the job that makes the request, if this GPU is one of its own.
	parent *Claim

	occupancy
	// later is the occupancy once the jobs with claims have ended.
	later occupancy
}

// An occupancy is who is on a GPU, and what they leave.
type occupancy struct {
	available   int64
	jobs        int  // with a claim on its memory
	jobsOnCores int  // those of them that are not on another compute instance
	siblings    int  // those of them that the request's parent launched
	starting    int  // those of them with no size that have yet to take their memory
	exclusive   bool // one of them keeps the others off
	computing   bool // a compute process is on it
	muchUnowned bool // more memory has no owner than on an idle card
	heldBack    bool // for a waiter
}

// score is what a new job can expect to have.
func (l load) score() int64 { return l.available/int64(1+l.starting) - l.gpu.Marked }

// afterJobs returns the load as it will be once the jobs with claims have ended.
func (l load) afterJobs() load {
	l.occupancy = l.later
	return l
}

// parentShares reports whether the request's parent has company on the GPU, or
// cannot be told from company.
func (l load) parentShares() bool {
	if l.parent == nil {
		return false
	}
	if l.jobs > l.siblings {
		return true
	}
	return l.parent.Opaque && l.computing && l.siblings == 0
}

// A tally adds up claims on one GPU's memory.
type tally struct {
	jobs, jobsOnCores, starting  int
	exclusive, abandoned, opaque bool

	taken    int64 // by the jobs' processes
	pending  int64 // reserved, and not yet taken
	unseen   int64 // the most that opaque jobs may hold
	estimate int64 // see Share
	pids     []int
}

func (t *tally) add(other tally) {
	t.jobs += other.jobs
	t.jobsOnCores += other.jobsOnCores
	t.starting += other.starting
	t.exclusive = t.exclusive || other.exclusive
	t.abandoned = t.abandoned || other.abandoned
	t.opaque = t.opaque || other.opaque
	t.estimate += other.estimate
	t.taken += other.taken
	t.pending += other.pending
	t.unseen += other.unseen
	t.pids = append(t.pids, other.pids...)
}

// tally adds up c and the claims nested in it. uuids are the GPUs that have g's
// memory.
func (t claimTree) tally(c Claim, g GPU, uuids []string) tally {
	share, here := c.share(uuids...)
	var sum tally
	for _, child := range t.children[c.ID] {
		nested := t.tally(child, g, uuids)
		if child.AmongSiblings && share.Reserved > 0 {
			nested.exclusive = false // it has room enough in the reservation
		}
		sum.add(nested)
	}
	if !c.Abandoned {
		sum.taken += g.Held(c.owns)
		sum.pids = append(sum.pids, c.PIDs...)
	}
	if !here {
		return sum
	}
	sum.jobs++
	if share.UUID == g.UUID {
		sum.jobsOnCores++
	}
	if c.Abandoned {
		sum.abandoned = true
		return sum
	}

	sum.exclusive = sum.exclusive || c.Exclusive
	if share.Reserved == 0 && !c.Settled {
		sum.starting++
	}
	sum.opaque = sum.opaque || c.Opaque
	sum.estimate += share.Estimate
	if c.Opaque && share.Estimate == 0 {
		sum.unseen = share.atMost(g.Used)
	}
	// Nested reservations come out of their parent's, as far as that goes.
	sum.pending = max(sum.pending, share.Reserved-sum.taken)
	return sum
}

// atMost returns how much a job that cannot be watched may hold, of so many bytes.
func (s Share) atMost(bytes int64) int64 {
	if s.Reserved == 0 {
		return bytes
	}
	return min(bytes, s.Reserved)
}

func (t claimTree) loads(s Snapshot) []*load {
	return lists.Map(s.GPUs, func(g GPU) *load { return t.load(s, g) })
}

func (t claimTree) load(s Snapshot, g GPU) *load {
	l := &load{gpu: g, singleInstance: g.MIG != nil && !s.ManyInstances}
	if g.Free == Unknown {
		l.capacity, l.available, l.later.available = Unknown, Unknown, Unknown
		return l
	}
	g, uuids := s.pooled(g)

	var all, siblings tally
	for _, c := range t.others {
		sum := t.tally(c, g, uuids)
		all.add(sum)
		if t.isSibling(c) {
			siblings.add(sum)
		}
	}
	// A job waits for what it has launched, so its own memory stays.
	l.capacity = max(0, g.usable()-g.Held(t.ancestorsOwn))
	l.occupancy = t.occupancy(g, all)
	l.later = t.occupancy(t.release(g, all, tally{}), tally{})
	l.later.computing = l.later.computing || all.abandoned
	l.siblings = siblings.jobs

	if len(t.ancestors) == 0 {
		return l
	}
	parent := &t.ancestors[0]
	share, here := parent.share(uuids...)
	if !here {
		return l
	}
	l.parent = parent
	// Whoever else is on the parent's GPU came to share it, whatever it has
	// launched there since.
	l.exclusive = siblings.exclusive
	if share.Reserved > 0 {
		room := max(0, share.Reserved-g.Held(parent.owns))
		l.capacity = min(l.capacity, room)
		l.available = max(0, min(l.available, room-siblings.taken-siblings.pending))
		l.later.available = min(l.later.available, room)
	}
	return l
}

func (t claimTree) occupancy(g GPU, claimed tally) occupancy {
	return occupancy{
		available:   max(0, g.Free-claimed.pending),
		jobs:        claimed.jobs,
		jobsOnCores: claimed.jobsOnCores,
		starting:    claimed.starting,
		exclusive:   claimed.exclusive,
		computing:   slices.ContainsFunc(g.Processes, t.competes),
		muchUnowned: g.unowned() > g.Overhead,
	}
}

// competes reports whether p makes its GPU busy for the viewer.
func (t claimTree) competes(p Process) bool { return !p.Resident && !t.ancestorsOwn(p) }

// Shortfall returns how much of what other jobs have reserved on g, and not yet taken, is
// no longer free. The jobs around and inside the job with this ID are not others.
func (s Snapshot) Shortfall(g GPU, claims []Claim, id string) int64 {
	tree := newClaimTree(claims, id)
	g, uuids := s.pooled(g)
	var others tally
	for _, c := range tree.others {
		if !tree.isSibling(c) {
			others.add(tree.tally(c, g, uuids))
		}
	}
	takenUnseen := min(others.unseen+others.estimate, g.Used-others.taken-g.Held(tree.ancestorsOwn))
	return max(0, others.pending-takenUnseen-g.Free)
}
