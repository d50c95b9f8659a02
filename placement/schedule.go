package placement

import (
	"cmp"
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
	// Asleep waiters keep their place, but get nothing and hold nothing back.
	Asleep bool
	// Last puts it behind all the others: a launch that will not wait.
	Last bool
	// Legacy marks a waiter of gpurun's first release. It decides for itself when
	// to start, so it is scheduled by that release's rules: a GPU that it was
	// given under any other would stay idle.
	Legacy bool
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
func Schedule(s Snapshot, claims []Claim, waiters []Waiter, explain string) []Turn {
	if len(waiters) == 0 {
		return nil
	}
	loads := newClaimTree(claims, waiters[0].Request.Within).loads(s)
	queue := newFairQueue(claims, waiters, len(s.GPUs))
	turns := make([]Turn, 0, len(waiters))
	for range waiters {
		w := queue.next()
		turn := answer(w.Waiter, loads, s.Links, w.ID == explain)
		switch {
		case w.Asleep:
		case turn.Err != nil:
			holdBack(w, loads)
		default:
			admit(w.Request, turn.Choice.Shares, loads)
			for _, passed := range queue.start(w) {
				turn.Passes = append(turn.Passes, passed.ID)
				// One that has had its turn cannot move up, but can hold more back.
				if passed.answered && passed.overdue {
					holdBack(passed, loads)
				}
			}
		}
		turns = append(turns, turn)
	}
	return turns
}

var (
	errWaiting = &Refusal{Reason: "it must wait"}
	errNever   = &Refusal{Reason: "this machine cannot give that", Never: true}
)

func answer(w Waiter, loads []*load, links []Link, explain bool) Turn {
	if w.Asleep {
		return Turn{ID: w.ID, Err: errWaiting}
	}
	r := w.Request
	offered := r.offered(loads)
	if explain {
		choice, err := r.choose(offered, links)
		return Turn{ID: w.ID, Choice: choice, Err: err}
	}
	picked, _ := pick(r.fitting(offered), links, r.count())
	switch {
	case picked != nil:
		return Turn{ID: w.ID, Choice: r.grant(offered, picked)}
	case r.possible(offered):
		return Turn{ID: w.ID, Err: errWaiting}
	}
	return Turn{ID: w.ID, Err: errNever}
}

// admit puts a job that may start on its GPUs, for the waiters after it.
func admit(r Request, shares []Share, loads []*load) {
	for _, share := range shares {
		chosen := loads[slices.IndexFunc(loads, func(l *load) bool { return l.gpu.UUID == share.UUID })]
		chosen.jobsOnCores++
		for _, l := range sameMemory(chosen, loads) {
			l.jobs++
			l.exclusive = r.Exclusive
			l.available -= share.Reserved
			if l.parent != nil {
				l.siblings++
			}
			if !r.Reserve {
				l.starting++
			}
		}
	}
}

// sameMemory returns l, and the other compute instances of its GPU instance.
func sameMemory(l *load, loads []*load) []*load {
	if l.gpu.MIG == nil {
		return []*load{l}
	}
	return filter(loads, func(other *load) bool { return other.gpu.SharesMemory(l.gpu) })
}

// holdBack sets GPUs aside for a waiter: those that are nearest to fitting, or for
// an overdue one all that could. Nothing new starts on them, so they only get nearer.
func holdBack(w *queued, loads []*load) {
	r := w.Request
	fitsLater := func(l *load) bool { return r.obstacle(l.afterJobs()) == none }
	hopeful := onePerMemory(filter(r.offered(loads), fitsLater))
	if len(hopeful) < r.count() {
		return
	}
	hopeful = slices.DeleteFunc(hopeful, func(l *load) bool { return l.heldBack })
	if !w.overdue {
		slices.SortStableFunc(hopeful, func(a, b *load) int { return cmp.Compare(r.shortfall(*a), r.shortfall(*b)) })
		hopeful = hopeful[:min(len(hopeful), r.count())]
	}
	for _, chosen := range hopeful {
		for _, l := range sameMemory(chosen, loads) {
			l.heldBack = true
		}
	}
}

// shortfall ranks GPUs by how far they are from fitting: by the bytes that they
// lack, and then those that must be emptied, by their number of jobs.
func (r Request) shortfall(l load) int64 {
	switch {
	case r.obstacle(l) == none:
		return 0
	case r.Exclusive || l.exclusive:
		return l.gpu.Total + int64(l.jobs)
	}
	_, need := r.need(l.gpu)
	return 1 + max(0, need-l.available)
}
