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
	// Asleep waiters keep their place, but get nothing and hold nothing back.
	Asleep bool
	// Last puts it behind all the others: a launch that will not wait.
	Last bool
}

// A Turn is a waiter's part in a schedule.
type Turn struct {
	ID string
	// Choice has GPUs if the job may start now.
	Choice Choice
	// Err is the *Refusal otherwise.
	Err error
}

// Schedule answers all the waiters of one queue, and returns them in the order
// in which they are served. They must have the same Request.Within. Only the
// waiter named by explain gets Ratings and a full Reason, which are costly.
//
// The user who holds the fewest GPUs goes first, then the one served longest
// ago, and each user's jobs go in order. A waiter that does not fit holds GPUs
// back from later ones only if it would fit once the jobs with claims have
// ended. So big jobs do not starve, and an outsider's process idles nothing.
func Schedule(s Snapshot, claims []Claim, waiters []Waiter, explain string) []Turn {
	if len(waiters) == 0 {
		return nil
	}
	loads := newFamily(claims, waiters[0].Request.Within).loads(s)
	lines := newLines(claims, waiters)
	turns := make([]Turn, 0, len(waiters))
	for len(lines) > 0 {
		line := slices.MinFunc(lines, byTurn)
		w := line.waiters[0]
		if line.waiters = line.waiters[1:]; len(line.waiters) == 0 {
			lines = slices.DeleteFunc(lines, func(l *userLine) bool { return l == line })
		}
		turn := serve(loads, s.Links, w, w.ID == explain)
		// Counting unserved waiters too makes users alternate down the queue.
		if !w.Asleep {
			line.holds += w.Request.count()
		}
		turns = append(turns, turn)
	}
	return turns
}

var (
	errWaiting = &Refusal{Reason: "it must wait"}
	errNever   = &Refusal{Reason: "this machine cannot give that", Never: true}
)

func serve(loads []load, links []Link, w Waiter, explain bool) Turn {
	turn := Turn{ID: w.ID, Err: errWaiting}
	if w.Asleep {
		return turn
	}
	r := w.Request
	offered := r.offered(loads)
	if explain {
		turn.Choice, turn.Err = choose(loads, links, r)
	} else if picked, _ := pick(r.fitting(offered), links, r.count()); picked != nil {
		turn.Choice, turn.Err = r.grant(offered, picked), nil
	} else if !r.possible(offered) {
		turn.Err = errNever
	}
	if turn.Err != nil {
		holdBack(offered, r)
	}
	for _, l := range offered {
		if slices.ContainsFunc(turn.Choice.GPUs, func(g GPU) bool { return g.UUID == l.gpu.UUID }) {
			l.admit(r)
		}
	}
	return turn
}

func (l *load) admit(r Request) {
	l.claims++
	l.exclusive = r.Exclusive
	l.available -= r.reservation(l.gpu)
	if !r.Reserve {
		l.sharers++
	}
}

// holdBack sets aside the GPUs that are nearest to fitting. Nothing new starts
// on them, so they only get nearer.
func holdBack(offered []*load, r Request) {
	hopeful := slices.DeleteFunc(slices.Clone(offered), func(l *load) bool { return r.obstacle(l.later()) != none })
	if len(hopeful) < r.count() {
		return
	}
	hopeful = slices.DeleteFunc(hopeful, func(l *load) bool { return l.awaited })
	distance := func(l *load) int64 {
		switch {
		case r.obstacle(*l) == none:
			return 0
		case r.Exclusive || l.exclusive:
			return l.gpu.Total + int64(l.claims)
		}
		return 1 + max(0, r.Need.On(l.gpu)-l.available)
	}
	slices.SortStableFunc(hopeful, func(a, b *load) int { return cmp.Compare(distance(a), distance(b)) })
	for _, l := range hopeful[:min(len(hopeful), r.count())] {
		l.awaited = true
	}
}

// A userLine is one user's waiters, in order.
type userLine struct {
	waiters []Waiter
	holds   int
}

func newLines(claims []Claim, waiters []Waiter) []*userLine {
	waiters = slices.Clone(waiters)
	slices.SortFunc(waiters, func(a, b Waiter) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
	var lines []*userLine
	byUser := map[int]*userLine{}
	for _, w := range waiters {
		line := byUser[w.User]
		if line == nil || w.Last {
			line = &userLine{}
			lines = append(lines, line)
		}
		if line.waiters = append(line.waiters, w); !w.Last {
			byUser[w.User] = line
		}
	}
	type use struct {
		user int
		uuid string
	}
	held := map[use]bool{}
	for _, c := range claims {
		for _, share := range c.Shares {
			if u := (use{c.User, share.UUID}); byUser[c.User] != nil && !held[u] {
				held[u] = true
				byUser[c.User].holds++
			}
		}
	}
	return lines
}

func byTurn(a, b *userLine) int {
	x, y := a.waiters[0], b.waiters[0]
	switch {
	case x.Last && !y.Last:
		return 1
	case y.Last && !x.Last:
		return -1
	}
	return cmp.Or(cmp.Compare(a.holds, b.holds), x.Served.Compare(y.Served), x.Since.Compare(y.Since))
}
