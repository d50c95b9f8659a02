package placement

import (
	"slices"
	"time"
)

// A Waiter is a job in the queue.
type Waiter struct {
	ID      string
	User    int
	Since   time.Time
	Request Request
	// Served is when a job of this user last started, if ever.
	Served time.Time
	// Passed is how many later jobs have started while it was its user's first
	// waiter; see [Turn].
	Passed int
	// Asleep waiters keep their place, but get nothing and hold nothing back: those
	// that are suspended, and those that may not start yet.
	Asleep bool
	// Last puts it behind all the others: a launch that will not wait.
	Last bool
	// Legacy marks a waiter of gpurun's first release. It decides for itself when
	// to start, so it is scheduled by that release's rules: a GPU that it was
	// given under any other would stay idle.
	Legacy bool

	// MaxGPUs, if not nil, is its user's share: how many GPUs the user's jobs may be on
	// at once. Borrowers do not count.
	MaxGPUs *int
	// Preemptible marks a borrower. It gets only what the other waiters leave.
	Preemptible bool
	// Promoted, if not zero, puts it first among its user's waiters, behind only those
	// promoted later. It takes the turn of the one that was first.
	Promoted time.Time
	// Promised are the GPUs that jobs have been asked to leave for it; see [Turn.Yield].
	// It goes before all others, and they do not get these GPUs.
	Promised []string
	// Lasts is the longest that its job may hold its GPUs, or zero if there is no limit.
	Lasts time.Duration
}

// A Turn is a waiter's part in a schedule.
type Turn struct {
	ID string
	// Choice has GPUs if the job may start now.
	Choice Choice
	// Err is the *Refusal otherwise.
	Err error
	// Passes are the waiters whose Passed goes up by one if this job starts.
	Passes []string
	// HeldBack are the UUIDs of the GPUs that later waiters are kept off for its sake.
	HeldBack []string
	// Yield are the claims that must leave, after which the job fits on HeldBack. Once
	// they have been asked to, those GPUs should be its [Waiter.Promised].
	Yield []string
}

// Schedule answers all the waiters of one queue, and returns them in the order
// in which they are served. They must have the same Request.Within. Only the
// waiter named by explain gets Ratings and a full Reason, which are costly.
//
// The user who holds the fewest GPUs goes first, then the one served longest
// ago, and each user's jobs go in order. A waiter that does not fit holds GPUs
// back from later ones only if it would fit once the jobs with claims have
// ended. So big jobs do not starve, and an outsider's process idles nothing.
//
// A user's first waiter is overdue once as many later jobs have passed it as
// there are GPUs. It then goes first, and gets whichever GPUs come free first.
//
// A waiter that would fit if some borrowers left is told which: as few as will do,
// the most recently started first. Where borrowers are not enough, idle jobs are
// chosen in the same way, the longest idle first. A waiter that is over its user's
// share holds no GPU back, and nobody leaves for it. Borrowers come last, and take
// turns among themselves by the same rules.
func Schedule(s Snapshot, claims []Claim, waiters []Waiter, explain string) []Turn {
	if len(waiters) == 0 {
		return nil
	}
	return newRound(s, claims, waiters, explain).run()
}

// A round is one call of Schedule.
type round struct {
	links   []Link
	explain string
	loads   []*load
	future  future
	// ordinary is served before borrowers.
	ordinary, borrowers *fairQueue
	// promises counts, for each GPU, the unanswered waiters that it is promised to.
	promises map[string]int
}

func newRound(s Snapshot, claims []Claim, waiters []Waiter, explain string) *round {
	tree := newClaimTree(claims, waiters[0].Request.Within)
	r := &round{links: s.Links, explain: explain, loads: tree.loads(s), promises: map[string]int{}}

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
	w.Request.legacy = w.Legacy
	if w.Asleep || w.Preemptible {
		w.Promised = nil
	}
	for _, uuid := range w.Promised {
		r.promises[uuid]++
	}
	if w.Preemptible || r.countedAlready(w, tree) {
		w.MaxGPUs = nil
	}
	// The first release starts whatever its share, which can only keep it from displacing.
	if w.Legacy {
		w.legacyShare, w.MaxGPUs = w.MaxGPUs, nil
	}
	return w
}

// countedAlready reports whether a nested waiter can add nothing to its user's share.
func (r *round) countedAlready(w *queued, tree claimTree) bool {
	if len(tree.ancestors) == 0 {
		return false
	}
	if slices.ContainsFunc(tree.ancestors, isPreemptible) {
		return true
	}
	return !slices.ContainsFunc(w.Request.offered(r.loads), func(l *load) bool { return l.parent == nil })
}

func (r *round) run() []Turn {
	turns := make([]Turn, 0, r.ordinary.size+r.borrowers.size)
	for _, queue := range []*fairQueue{r.ordinary, r.borrowers} {
		served := make([]*queued, queue.size)
		for i := range served {
			served[i] = queue.next()
			r.serve(served[i], queue)
		}
		for _, w := range served {
			turns = append(turns, w.turn)
		}
	}
	return turns
}

var (
	errWaiting = &Refusal{Reason: "it must wait"}
	errNever   = &Refusal{Reason: "this machine cannot give that", Never: true}
)

// serve gives a waiter its turn, and leaves the GPUs as the next one should see them.
func (r *round) serve(w *queued, queue *fairQueue) {
	w.turn.ID = w.ID
	if w.Asleep {
		w.turn.Err = errWaiting
		return
	}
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
	case refusal.Never && refusal.OverShare:
	case r.displace(w, offered):
		if refusal.OverShare { // it has found room on its user's own GPUs
			w.turn.Err = errWaiting
		}
		r.pass(w, queue)
	case refusal.OverShare:
		queue.outgrow(w)
	default:
		r.await(w)
	}
}

// offerTo returns the GPUs that a waiter may choose from. Those that are promised only
// to others are held back.
func (r *round) offerTo(w *queued) []*load {
	offered := w.Request.offered(r.loads)
	if len(w.Promised) == 0 {
		return offered
	}
	for _, uuid := range w.Promised {
		r.promises[uuid]--
	}
	offered = slices.Clone(offered)
	for i, l := range offered {
		if r.promises[l.gpu.UUID] > 0 && !w.isPromised(l) {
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
	fit := w.withinShare(request.fitting(offered), r.links)
	var choice Choice
	if explain {
		choice = request.choose(offered, fit, r.links)
	} else {
		picked, _ := pick(fit, r.links, request.count())
		choice = request.grant(offered, picked)
	}

	overShare := w.cramped() || w.behindOutgrown()
	switch {
	case len(choice.GPUs) > 0:
		return choice, nil
	case overShare && request.possible(offered):
		return choice, w.refuseShare(explain)
	case explain:
		return choice, request.refuse(offered)
	case request.possible(offered):
		return choice, errWaiting
	}
	return choice, errNever
}

// admit puts a job that may start on its GPUs, for the waiters after it.
func (r *round) admit(w *queued, shares []Share) {
	w.holding.add(shares)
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
		if passed.answered && passed.overdue && !passed.cramped() {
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
	return filter(r.loads, func(other *load) bool { return other.gpu.SharesMemory(l.gpu) })
}
