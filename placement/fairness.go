package placement

import (
	"cmp"
	"slices"
)

// A fairQueue gives out the waiters in the order of their turns.
type fairQueue struct {
	users []*userQueue
	// maxPasses is how many later jobs make a user's first waiter overdue.
	maxPasses int
}

// A userQueue is one user's waiters, the oldest first. A launch that will not wait
// has one of its own.
type userQueue struct {
	waiters []*queued
	// answered is how many of them have had their turn.
	answered int
	// first is the oldest that is awake and not about to start, or nil.
	first *queued
	// holds counts the user's GPUs, and those that the answered waiters want.
	holds int
}

// A queued is a waiter while a schedule is being made.
type queued struct {
	Waiter
	answered, starts, overdue bool
}

func newFairQueue(claims []Claim, waiters []Waiter, maxPasses int) *fairQueue {
	waiters = slices.Clone(waiters)
	slices.SortFunc(waiters, byArrival)
	q := &fairQueue{maxPasses: maxPasses}
	byUser := map[int]*userQueue{}
	for _, w := range waiters {
		user := byUser[w.User]
		if user == nil || w.Last {
			user = &userQueue{holds: gpusHeld(claims, w.User)}
			q.users = append(q.users, user)
		}
		if !w.Last {
			byUser[w.User] = user
		}
		w.Request.legacy = w.Legacy
		user.waiters = append(user.waiters, &queued{Waiter: w})
	}
	for _, user := range q.users {
		q.findFirst(user)
	}
	return q
}

func byArrival(a, b Waiter) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) }

// gpusHeld counts the GPUs on which a user has a claim.
func gpusHeld(claims []Claim, user int) int {
	held := map[string]bool{}
	for _, c := range claims {
		if c.User != user {
			continue
		}
		for _, share := range c.Shares {
			held[share.UUID] = true
		}
	}
	return len(held)
}

func (q *fairQueue) findFirst(user *userQueue) {
	user.first = nil
	i := slices.IndexFunc(user.waiters, func(w *queued) bool { return !w.Asleep && !w.starts })
	if i >= 0 {
		user.first = user.waiters[i]
		user.first.overdue = q.isOverdue(user.first)
	}
}

func (q *fairQueue) isOverdue(w *queued) bool {
	return w.Passed >= q.maxPasses && !w.Legacy && !w.Last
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
	if !w.Asleep {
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
	}
	return passed
}

// head returns the user's waiter that is answered next.
func (u *userQueue) head() *queued { return u.waiters[u.answered] }

// overdue reports whether the user has an overdue waiter that is yet to be answered.
func (u *userQueue) overdue() bool { return u.first != nil && u.first.overdue && !u.first.answered }

func byTurn(a, b *userQueue) int {
	if a.overdue() && b.overdue() {
		return byArrival(a.first.Waiter, b.first.Waiter)
	}
	x, y := a.head(), b.head()
	return cmp.Or(
		trueFirst(a.overdue(), b.overdue()),
		trueFirst(!x.Last, !y.Last),
		cmp.Compare(a.holds, b.holds),
		x.Served.Compare(y.Served),
		x.Since.Compare(y.Since),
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
