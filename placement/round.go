package placement

import (
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
)

// A round is one call of Schedule.
type round struct {
	links   []Link
	explain string
	loads   []*load
	future  future
	// ordinary is served before borrowers.
	ordinary, borrowers *fairQueue
	// owed counts, for each GPU, the unanswered waiters that it is owed to.
	owed map[string]int
}

func newRound(s Snapshot, claims []Claim, waiters []Waiter, explain string) *round {
	tree := newClaimTree(claims, waiters[0].Request.Within)
	r := &round{links: s.Links, explain: explain, loads: tree.loads(s), owed: map[string]int{}}

	ordinary, borrowers := make([]*queued, 0, len(waiters)), []*queued(nil)
	for _, waiter := range waiters {
		w := r.enqueue(waiter, tree)
		if w.Preemptible {
			borrowers = append(borrowers, w)
		} else {
			ordinary = append(ordinary, w)
		}
	}
	owned, borrowed := splitBorrowed(claims)
	r.ordinary = newFairQueue(owned, ordinary, len(s.GPUs))
	r.borrowers = newFairQueue(borrowed, borrowers, len(s.GPUs))

	mayLeave := func(c Claim) bool { return c.Preemptible || c.Leaving || !c.IdleSince.IsZero() }
	if len(borrowers) > 0 || slices.ContainsFunc(claims, mayLeave) {
		r.future = newFuture(s, tree, r.loads)
	}
	return r
}

// enqueue drops what does not apply to a waiter.
func (r *round) enqueue(waiter Waiter, tree claimTree) *queued {
	w := &queued{Waiter: waiter}
	w.Request = w.Request.avoiding(r.loads)
	if w.Held || w.Preemptible {
		w.Owed = nil
	}
	for _, uuid := range w.Owed {
		r.owed[uuid]++
	}
	if w.Preemptible || r.countedAlready(w, tree) {
		w.MaxGPUs = nil
	}
	return w
}

// countedAlready reports whether a nested waiter can add nothing to its user's quota.
func (r *round) countedAlready(w *queued, tree claimTree) bool {
	if len(tree.ancestors) == 0 {
		return false
	}
	if slices.ContainsFunc(tree.ancestors, isPreemptible) {
		return true
	}
	return !slices.ContainsFunc(w.Request.offered(r.loads), func(l *load) bool { return l.parent == nil })
}

// run returns the waiters in the order of their turns.
func (r *round) run() []*queued {
	served := make([]*queued, 0, r.ordinary.size+r.borrowers.size)
	for _, queue := range []*fairQueue{r.ordinary, r.borrowers} {
		for range queue.size {
			w := queue.next()
			r.serve(w, queue)
			served = append(served, w)
		}
	}
	return served
}

var (
	errWaiting = &Refusal{Reason: "it must wait"}
	errNever   = &Refusal{Reason: "this machine cannot give that", Never: true}
)

// serve gives a waiter its turn, and leaves the GPUs as the next one should see them.
func (r *round) serve(w *queued, queue *fairQueue) {
	w.turn.ID = w.ID
	if w.Held {
		w.turn.Err = errWaiting
		return
	}
	w.userGPUs.settle(w.Owed)
	offered := r.offerTo(w)
	choice, refusal := r.answer(w, offered)
	w.turn.Choice = choice
	if refusal == nil {
		r.admit(w, choice.Shares)
		w.turn.Passes = r.pass(w, queue)
		return
	}

	w.turn.Err = refusal
	switch {
	case refusal.Never && refusal.OverQuota:
	case r.displace(w, offered):
		if refusal.OverQuota { // it has found room on its user's own GPUs
			w.turn.Err = errWaiting
		}
		r.pass(w, queue)
	case refusal.OverQuota:
		queue.noteOversized(w)
	default:
		r.await(w)
	}
}

// offerTo returns the GPUs that a waiter may choose from. Those that are owed only
// to others are held back.
func (r *round) offerTo(w *queued) []*load {
	offered := w.Request.offered(r.loads)
	if len(w.Owed) == 0 {
		return offered
	}
	for _, uuid := range w.Owed {
		r.owed[uuid]--
	}
	offered = slices.Clone(offered)
	for i, l := range offered {
		if r.owed[l.gpu.UUID] > 0 && !w.isOwed(l) {
			kept := *l
			kept.heldBack = true
			offered[i] = &kept
		}
	}
	return offered
}

func (r *round) answer(w *queued, offered []*load) (Choice, *Refusal) {
	request := w.Request
	explain := w.ID == r.explain
	fit := w.withinQuota(request.fitting(offered), r.links)
	var choice Choice
	if explain {
		choice = request.choose(offered, fit, r.links)
	} else {
		picked, _ := pick(fit, r.links, request.count())
		choice = request.grant(offered, picked)
	}

	overQuota := w.exceedsQuota() || w.behindOversized()
	switch {
	case len(choice.GPUs) > 0:
		return choice, nil
	case overQuota && request.possible(offered):
		return choice, w.refuseQuota(explain)
	case explain:
		return choice, request.refuse(offered)
	case request.possible(offered):
		return choice, errWaiting
	}
	return choice, errNever
}

// admit puts a job that may start on its GPUs, for the waiters after it.
func (r *round) admit(w *queued, shares []Share) {
	w.userGPUs.add(shares)
	for _, share := range shares {
		for _, l := range r.sameMemory(share.UUID) {
			l.admit(w.Request, share)
			if !w.Preemptible {
				r.future.admit(l, w.Request, share)
			}
		}
	}
}

// admit adds a job that has a share of l's memory.
func (l *load) admit(r Request, share Share) {
	l.jobs++
	l.exclusive = r.Exclusive
	l.available -= share.Reserved
	if l.gpu.UUID == share.UUID {
		l.jobsOnCores++
	}
	if l.parent != nil {
		l.siblings++
	}
	if !r.Reserve {
		l.starting++
	}
}

// pass notes that w has got its GPUs, and returns the waiters that it goes before.
func (r *round) pass(w *queued, queue *fairQueue) (ids []string) {
	for _, passed := range queue.start(w) {
		ids = append(ids, passed.ID)
		// One that has had its turn cannot move up, but can hold more back.
		if passed.answered && passed.overdue && !passed.exceedsQuota() {
			r.holdBack(passed)
		}
	}
	return ids
}

// sameMemory returns a GPU, and the other compute instances of its GPU instance.
func (r *round) sameMemory(uuid string) []*load {
	l := r.loads[slices.IndexFunc(r.loads, func(l *load) bool { return l.gpu.UUID == uuid })]
	if l.gpu.MIG == nil {
		return []*load{l}
	}
	return lists.Filter(r.loads, func(other *load) bool { return other.gpu.SharesMemory(l.gpu) })
}
