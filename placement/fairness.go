package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/lists"
)

// A fairQueue gives out the waiters in the order of their turns.
type fairQueue struct {
	users []*userQueue
	size  int
	// maxPasses is how many later jobs make a user's first waiter overdue.
	maxPasses int
}

// A userQueue is one user's waiters, in order. A launch that will not wait
// has one of its own.
type userQueue struct {
	waiters []*queued
	// answered is how many of them have had their turn.
	answered int
	// first is the first that is awake, within the quota and not about to start, or nil.
	first *queued
	// holds counts the user's GPUs, and those that the answered waiters want.
	holds int
}

// A queued is a waiter while a schedule is being made.
type queued struct {
	Waiter
	// place is the arrival that its turn goes by: its own, unless a waiter was promoted.
	place    time.Time
	userGPUs *userGPUs

	answered, starts, overdue bool
	turn                      Turn
}

func newFairQueue(claims []Claim, waiters []*queued, maxPasses int) *fairQueue {
	slices.SortFunc(waiters, byArrival)
	q := &fairQueue{size: len(waiters), maxPasses: maxPasses}
	byUser := map[int]*userQueue{}
	byOwner := map[int]*userGPUs{}
	for _, w := range waiters {
		if byOwner[w.User] == nil {
			byOwner[w.User] = newUserGPUs(claims, w.User)
		}
		w.userGPUs, w.place = byOwner[w.User], w.Since
		user := byUser[w.User]
		if user == nil || w.Last {
			user = &userQueue{holds: len(w.userGPUs.gpus)}
			q.users = append(q.users, user)
		}
		if !w.Last {
			byUser[w.User] = user
		}
		user.waiters = append(user.waiters, w)
	}
	for _, w := range waiters {
		w.userGPUs.owe(w.Owed)
	}
	for _, user := range q.users {
		user.promote()
		q.findFirst(user)
	}
	return q
}

func byArrival(a, b *queued) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) }

// promote deals the places of the user's awake waiters out again. The places stay as
// they are, so no other user loses a turn.
func (u *userQueue) promote() {
	movesUp := func(w *queued) bool { return w.owed() || !w.Promoted.IsZero() }
	if !slices.ContainsFunc(u.waiters, movesUp) {
		return
	}
	awake := lists.Filter(u.waiters, func(w *queued) bool { return !w.Held })
	slices.SortStableFunc(awake, func(a, b *queued) int { return b.Promoted.Compare(a.Promoted) })
	for i, w := range u.waiters {
		if !w.Held {
			awake[0].place = w.Since
			u.waiters[i], awake = awake[0], awake[1:]
		}
	}
	slices.SortStableFunc(u.waiters, func(a, b *queued) int { return trueFirst(a.owed(), b.owed()) })
}

// owed reports whether jobs have been asked to leave for the waiter.
func (w *queued) owed() bool { return len(w.Owed) > 0 }

func (q *fairQueue) findFirst(user *userQueue) {
	user.first = nil
	i := slices.IndexFunc(user.waiters, func(w *queued) bool { return !w.Held && !w.starts && !w.exceedsQuota() })
	if i >= 0 {
		user.first = user.waiters[i]
		user.first.overdue = q.isOverdue(user.first)
	}
}

// noteOversized notes a waiter that is over its user's quota. Only that user's jobs pass it.
func (q *fairQueue) noteOversized(w *queued) {
	if w.userGPUs.oversized == nil && !w.Last {
		w.userGPUs.oversized = w
		w.overdue = q.isOverdue(w)
	}
}

func (q *fairQueue) isOverdue(w *queued) bool {
	return w.Passed >= q.maxPasses && !w.Last
}

// next returns the waiter whose turn it is. There must be one.
func (q *fairQueue) next() *queued {
	var best *userQueue
	for _, user := range q.users {
		if user.answered == len(user.waiters) {
			continue
		}
		if best == nil || byTurn(user, best) < 0 {
			best = user
		}
	}
	w := best.head()
	w.answered = true
	best.answered++
	// Counting those that must wait on too makes users alternate down the queue.
	if !w.Held {
		best.holds += w.Request.count()
	}
	return w
}

// start notes that w may start, and returns the first waiters that it passes.
func (q *fairQueue) start(w *queued) (passed []*queued) {
	w.starts = true
	for _, user := range q.users {
		first := user.first
		switch {
		case first == w:
			q.findFirst(user)
		case first != nil && !first.Last && first.Since.Before(w.Since):
			first.Passed++
			first.overdue = q.isOverdue(first)
			passed = append(passed, first)
		}
		if user.first != nil && user.first.exceedsQuota() { // w has used up the quota
			q.findFirst(user)
		}
	}
	oversized := w.userGPUs.oversized
	if oversized != nil && !w.Last && !slices.Contains(passed, oversized) {
		oversized.Passed++
		oversized.overdue = q.isOverdue(oversized)
		passed = append(passed, oversized)
	}
	return passed
}

// head returns the user's waiter that is answered next.
func (u *userQueue) head() *queued { return u.waiters[u.answered] }

// overdue reports whether the user has an overdue waiter that is yet to be answered.
func (u *userQueue) overdue() bool { return u.first != nil && u.first.overdue && !u.first.answered }

func byTurn(a, b *userQueue) int {
	x, y := a.head(), b.head()
	if x.owed() || y.owed() {
		return cmp.Or(trueFirst(x.owed(), y.owed()), byArrival(x, y))
	}
	if a.overdue() && b.overdue() {
		return byArrival(a.first, b.first)
	}
	return cmp.Or(
		trueFirst(a.overdue(), b.overdue()),
		trueFirst(!x.Last, !y.Last),
		cmp.Compare(a.holds, b.holds),
		x.Served.Compare(y.Served),
		x.place.Compare(y.place),
	)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
