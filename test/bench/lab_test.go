//go:build bench

package bench

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/mend"
	"github.com/gpurun/gpurun/placement"
)

// labRules are how a lab is run.
type labRules struct {
	maxGPUs *int
	// lends makes the sweeps borrowers.
	lends bool
}

// A lab plays jobs through the real scheduler and back-off, on a virtual clock. It keeps
// the records that the ledger would.
type lab struct {
	labRules
	snapshot placement.Snapshot
	now      time.Duration
	coming   []labJob
	queue    []*labWaiter
	running  []*labRun
	served   map[servedKey]time.Time
	figures  labFigures
}

type servedKey struct {
	user    int
	borrows bool
}

type labWaiter struct {
	labJob
	waiter  placement.Waiter
	past    mend.Past
	readyAt time.Duration
}

type labRun struct {
	*labWaiter
	claim       placement.Claim
	began, ends time.Duration
}

// labFigures are in card time, but for the waits.
type labFigures struct {
	// offered is all card time while work was queued, and used the part that had a job.
	offered, used time.Duration
	// busy is all that had a job, and lost what restarts added to it.
	busy, lost time.Duration
	restarts   int
	waits      []time.Duration // of the short tests
}

func (l *lab) clock() time.Time { return time.Unix(0, 0).Add(l.now) }

func playLab(rules labRules, jobs []labJob) labFigures {
	l := &lab{labRules: rules, coming: jobs, served: map[servedKey]time.Time{}}
	const memory = 80 << 30
	for i := range labCards {
		l.snapshot.GPUs = append(l.snapshot.GPUs, placement.GPU{Index: i, UUID: fmt.Sprint("GPU-", i), Total: memory, Free: memory, Listed: true})
	}
	for len(l.coming)+len(l.queue)+len(l.running) > 0 {
		l.advance(l.nextEvent())
		l.endRuns()
		l.takeArrivals()
		l.schedule()
	}
	return l.figures
}

func (l *lab) nextEvent() time.Duration {
	var times []time.Duration
	if len(l.coming) > 0 {
		times = append(times, l.coming[0].arrives)
	}
	for _, r := range l.running {
		times = append(times, r.ends)
	}
	for _, w := range l.queue {
		if w.readyAt > l.now {
			times = append(times, w.readyAt)
		}
	}
	return slices.Min(times) // which panics if jobs wait on an empty machine
}

// advance counts only the month itself: the queue drains afterwards with no new work.
func (l *lab) advance(to time.Duration) {
	passed := min(to, month) - min(l.now, month)
	l.now = to
	var used time.Duration
	for _, r := range l.running {
		used += passed * time.Duration(r.gpus)
	}
	l.figures.busy += used
	if len(l.queue) > 0 {
		l.figures.offered += passed * labCards
		l.figures.used += used
	}
}

func (l *lab) endRuns() {
	for _, r := range l.running {
		if r.ends > l.now || !r.claim.Leaving {
			continue
		}
		ran := r.ends - r.began
		done := max(0, ran-r.saving-startUp)
		r.work -= done
		l.figures.lost += (ran - done) * time.Duration(r.gpus)
		l.figures.restarts++
		next := mend.Decide(job.Unattended{Preemptible: true}, r.past, mend.Ending{Kind: mend.Yielded, Lasted: ran})
		r.past, r.readyAt = next.Past, l.now+next.Pause
		r.waiter.Since, r.waiter.Promoted, r.waiter.Passed = l.clock(), l.clock(), 0
		l.queue = append(l.queue, r.labWaiter)
	}
	l.running = slices.DeleteFunc(l.running, func(r *labRun) bool { return r.ends <= l.now })
}

func (l *lab) takeArrivals() {
	// A sweep's jobs come together.
	for len(l.coming) > 0 && l.coming[0].arrives < l.now+time.Microsecond {
		j := l.coming[0]
		l.coming = l.coming[1:]
		l.queue = append(l.queue, &labWaiter{labJob: j, waiter: placement.Waiter{
			ID: j.id, User: j.user, Since: time.Unix(0, 0).Add(j.arrives), Request: placement.Request{Count: j.gpus, Exclusive: true},
			MaxGPUs: l.maxGPUs, Loan: placement.Loan{Preemptible: l.lends && j.kind == sweepRun},
		}})
	}
}

func (l *lab) schedule() {
	var claims []placement.Claim
	for _, r := range l.running {
		claims = append(claims, r.claim)
	}
	var waiters []placement.Waiter
	byID := map[string]*labWaiter{}
	for _, w := range l.queue {
		w.waiter.Held, w.waiter.Served = w.readyAt > l.now, l.served[w.servedKey()]
		waiters, byID[w.id] = append(waiters, w.waiter), w
	}
	for _, turn := range placement.Schedule(l.snapshot, claims, waiters, "") {
		w := byID[turn.ID]
		w.waiter.Owed = nil
		if len(turn.Yield) > 0 {
			w.waiter.Owed = turn.HeldBack
			l.askToYield(turn.Yield)
		}
		if turn.Err != nil {
			continue
		}
		for _, id := range turn.Passes {
			byID[id].waiter.Passed++
		}
		l.start(w, turn.Choice)
	}
}

func (w *labWaiter) servedKey() servedKey { return servedKey{w.user, w.waiter.Preemptible} }

func (l *lab) askToYield(ids []string) {
	for _, r := range l.running {
		if slices.Contains(ids, r.id) && !r.claim.Leaving {
			r.claim.Leaving, r.ends = true, l.now+r.saving
		}
	}
}

func (l *lab) start(w *labWaiter, choice placement.Choice) {
	l.queue = slices.DeleteFunc(l.queue, func(other *labWaiter) bool { return other == w })
	l.served[w.servedKey()] = l.clock()
	if w.kind == shortTest {
		l.figures.waits = append(l.figures.waits, max(0, l.now-w.arrives))
	}
	claim := placement.Claim{ID: w.id, User: w.user, Since: l.clock(), Shares: choice.Shares, Exclusive: true, Loan: w.waiter.Loan}
	l.running = append(l.running, &labRun{labWaiter: w, claim: claim, began: l.now, ends: l.now + startUp + w.work})
}
