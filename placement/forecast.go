package placement

import (
	"errors"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/lists"
)

// An Outlook is what a waiter can expect.
type Outlook struct {
	ID string
	// BlockedBy are the jobs in its way: claims, and waiters that go before it on GPUs
	// that it would fit.
	BlockedBy []string
	// StartsBy is the latest that it starts if nobody else arrives, however early other
	// jobs end. It is zero where [Claim.EndsBy] and [Waiter.Lasts] give no such time, and
	// for a borrower that has to wait.
	StartsBy time.Time
}

// Forecast returns an outlook for each waiter, in the order of [Schedule]. That of a
// Held waiter is empty.
func Forecast(s Snapshot, claims []Claim, waiters []Waiter, now time.Time) []Outlook {
	if len(waiters) == 0 {
		return nil
	}
	f := newForecast(s, claims, waiters, now)
	outlooks := make([]Outlook, len(f.queue))
	for i, w := range f.queue {
		outlooks[i].ID = w.ID
		switch {
		case w.Held:
		case w.turn.Err == nil:
			outlooks[i].StartsBy = now
		default:
			outlooks[i].BlockedBy = f.blockedBy(w)
			if wait := f.longestWait(w); wait != forever {
				outlooks[i].StartsBy = now.Add(wait)
			}
		}
	}
	return outlooks
}

// A forecast is a schedule, and the machine as it was before.
type forecast struct {
	now    time.Time
	claims []Claim
	// owned are the claims that count against a quota.
	owned []Claim
	// gpus and loads have one element for each memory.
	gpus  []*futureGPU
	loads []*load
	queue []*contender
	// overdueAfter is how many passes make a waiter overdue.
	overdueAfter int
}

// A contender is a waiter that has had its turn.
type contender struct {
	*queued
	number int // in the order of turns
	passed int // before this schedule
	// leads means that no awake waiter of its user is before it.
	leads bool
	// hopeful tells, for each of the forecast's GPUs, whether it fits once empty.
	hopeful []bool
	// fits tells whether it fits as the GPU is.
	fits []bool
}

func newForecast(s Snapshot, claims []Claim, waiters []Waiter, now time.Time) *forecast {
	tree := newClaimTree(claims, waiters[0].Request.Within)
	all := tree.loads(s)
	f := &forecast{now: now, claims: claims, loads: onePerMemory(all), overdueAfter: len(s.GPUs)}
	f.owned, _ = splitBorrowed(claims)
	families := familiesOf(tree)
	for _, job := range families {
		job.gone = false // only its EndsBy says when
	}
	f.gpus = lists.Map(f.loads, func(l *load) *futureGPU { return newFutureGPU(s, tree, l, families) })

	passed := make(map[string]int, len(waiters))
	for _, w := range waiters {
		passed[w.ID] = w.Passed
	}
	hasLeader := map[int]bool{}
	for i, w := range newRound(s, claims, waiters, "").run() {
		c := &contender{queued: w, number: i, passed: passed[w.ID], leads: !hasLeader[w.User]}
		c.hopeful, c.fits = f.chances(w.Request, all)
		hasLeader[w.User] = hasLeader[w.User] || !w.Held
		f.queue = append(f.queue, c)
	}
	return f
}

func (f *forecast) chances(r Request, all []*load) (hopeful, fits []bool) {
	hopeful, fits = make([]bool, len(f.loads)), make([]bool, len(f.loads))
	for _, l := range r.offered(all) {
		if i := f.indexOf(l.gpu); i >= 0 {
			hopeful[i] = r.obstacle(l.afterJobs()) == none
			fits[i] = r.obstacle(*l) == none
		}
	}
	return hopeful, fits
}

func (f *forecast) indexOf(g GPU) int {
	return slices.IndexFunc(f.loads, func(l *load) bool { return l.gpu.SharesMemory(g) })
}

func (f *forecast) blockedBy(w *contender) []string {
	if len(w.turn.Yield) > 0 {
		return w.turn.Yield
	}
	var ids []string
	add := func(id string) {
		if id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if w.overQuota() {
		for _, c := range f.owned {
			if c.User == w.User && c.Within == w.Request.Within {
				add(c.ID)
			}
		}
		for _, earlier := range f.queue[:w.number] {
			if earlier.User == w.User && earlier.starts {
				add(earlier.ID)
			}
		}
		return ids
	}
	for i, g := range f.gpus {
		if w.fits[i] || w.Request.obstacle(*f.loads[i]).lasting() || !w.mayUse(g) {
			continue
		}
		for _, o := range g.occupants {
			add(o.ID)
		}
	}
	for _, earlier := range f.queue[:w.number] {
		if f.takesFrom(earlier, w) {
			add(earlier.ID)
		}
	}
	return ids
}

func (w *contender) overQuota() bool {
	refusal, refused := errors.AsType[*Refusal](w.turn.Err)
	return refused && refusal.OverQuota
}

func (w *contender) mayUse(g *futureGPU) bool {
	among := w.Request.Among
	isAmong := func(g GPU) bool { return slices.Contains(among, g.UUID) }
	return among == nil || isAmong(g.pooled) || slices.ContainsFunc(g.twins.GPUs, isAmong)
}

// takesFrom reports whether an earlier waiter starts on, or holds back, a GPU that w
// fits.
func (f *forecast) takesFrom(earlier, w *contender) bool {
	if len(earlier.turn.HeldBack) == 0 && len(earlier.turn.Choice.GPUs) == 0 {
		return false
	}
	for i, g := range f.gpus {
		taken := slices.Contains(earlier.turn.HeldBack, g.pooled.UUID) || slices.ContainsFunc(earlier.turn.Choice.GPUs, g.pooled.SharesMemory)
		if taken && w.fits[i] {
			return true
		}
	}
	return false
}
