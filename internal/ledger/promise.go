package ledger

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/placement"
)

const (
	// endingFirst is how long a waiter gives jobs that are ending anyway, before it
	// asks another to leave.
	endingFirst = time.Second
	// yieldSlack is added to the time that a borrower says it may take to end.
	yieldSlack = 5 * time.Second
)

// A promise is the jobs that a waiter has asked to leave, and the GPUs that it then
// gets before anybody else. Both are in one note, so no job leaves for a waiter that
// the others do not yet let go first.
type promise struct {
	GPUs  []string `json:"gpus"`
	Asked []run    `json:"asked"`
}

// A run names one claim. A borrower keeps its ID, and must not be taken for asked when
// it has yielded and started again elsewhere.
type run struct {
	ID    string `json:"id"`
	Since int64  `json:"since_ns"`
}

func (r Record) run() run { return run{ID: r.ID, Since: r.Since.UnixNano()} }

// promiseFor returns the promise that a turn calls for.
func (s State) promiseFor(turn placement.Turn) promise {
	if len(turn.Yield) == 0 {
		return promise{}
	}
	p := promise{GPUs: slices.Sorted(slices.Values(turn.HeldBack))}
	for _, job := range s.Jobs {
		if slices.Contains(turn.Yield, job.ID) {
			p.Asked = append(p.Asked, job.run())
		}
	}
	return p
}

func (p promise) made() bool { return len(p.Asked) > 0 }

func (p promise) equal(other promise) bool {
	return slices.Equal(p.GPUs, other.GPUs) && slices.Equal(p.Asked, other.Asked)
}

func (p promise) asks(job Entry) bool { return slices.Contains(p.Asked, job.run()) }

// mayAsk is true of the waiters that write promises.
func (e Entry) mayAsk() bool {
	ordinary := !e.Preemptible && !e.Want.DryRun
	return ordinary && !e.Asleep && e.Want.Hold == "" && !e.isLegacy()
}

func (p Place) promiseIsStale() bool { return p.mayAsk() && !p.promise.equal(p.needed) }

// asking is how far a waiter has got with having others leave.
type asking struct {
	promise promise
	// proposal is another promise that the latest try called for, or nil. It has been
	// called for since proposed.
	proposal *promise
	proposed time.Time
	// deadline is when those asked should have gone.
	deadline time.Time
}

// busy reports whether the next try will come soon.
func (a asking) busy() bool {
	leaving := a.promise.made() && time.Now().Before(a.deadline)
	return leaving || a.proposal != nil
}

// ask brings the promise into line with the latest try, and sets when to try again.
// It reports false once a launch without --wait has nothing left to wait for.
//
// A promise changes only when two tries agree. One alone may have seen the memory of
// a job that has just left, and no longer its claim. So the first makes a proposal,
// and the second the promise.
func (w *wait) ask() (goesOn bool) {
	a, needed := &w.asking, w.attempt.promise
	switch {
	case needed.equal(a.promise):
		a.proposal = nil
	case a.proposal == nil || !a.proposal.equal(needed):
		a.proposal, a.proposed = &needed, time.Now()
		w.retry = time.After(secondLook)
	case w.betterToWait():
		w.retry = time.After(secondLook)
	default:
		w.makePromise(needed)
	}
	if w.attempt.Applicant.Waits {
		return true
	}
	if !w.ticket.hadPlace() { // nobody can see what it asks
		return false
	}
	if w.retry == nil && a.busy() {
		w.retry = time.After(time.Until(a.deadline))
	}
	// Tries that never agree must end too.
	return w.retry != nil && time.Since(w.began) < w.lastPatience()
}

// lastPatience bounds the whole wait of a launch without --wait.
func (w *wait) lastPatience() time.Duration {
	return max(0, w.asking.deadline.Sub(w.began)) + endingFirst + yieldSlack
}

// betterToWait reports whether jobs that are already ending make the proposal needless:
// those that were asked, whose memory is late, or others that should not take long.
func (w *wait) betterToWait() bool {
	a := w.asking
	if _, helps := w.attempt.endings(); !helps {
		return false
	}
	if !a.proposal.made() {
		return true
	}
	allLeaving := !slices.ContainsFunc(w.attempt.State.Jobs, func(job Entry) bool { return a.proposal.asks(job) && !job.isLeaving() })
	return !allLeaving && time.Since(a.proposed) < endingFirst
}

func (w *wait) makePromise(p promise) {
	before := w.asking
	w.asking = asking{promise: p, deadline: before.deadline}
	w.ticket.setPromise(p)
	if !p.made() { // it may now ask elsewhere
		w.retry = time.After(0)
		return
	}
	asked := filter(w.attempt.State.Jobs, func(job Entry) bool { return p.asks(job) && !before.promise.asks(job) })
	borrowers := filter(asked, func(job Entry) bool { return job.Preemptible })
	if d, err := openDir(w.ledger.Path); err == nil {
		ring(d, borrowers)
		d.close()
	}
	for _, job := range filter(asked, Entry.leavesAtOnce) {
		if end := time.Now().Add(min(job.Ending, longestEnding) + yieldSlack); end.After(w.asking.deadline) {
			w.asking.deadline = end
		}
	}
	if len(asked) > 0 {
		w.launcher.AwaitingYield(asked)
	}
}

// leavesAtOnce is false of an idle job that is yet to be warned.
func (e Entry) leavesAtOnce() bool { return e.Preemptible || e.isLeaving() }

func ring(d dir, borrowers []Entry) {
	for _, job := range borrowers {
		send(d, job, tryNow)
	}
}

// remindAsked rings again for borrowers that have not begun to leave.
func (s State) remindAsked(d dir) {
	ring(d, filter(s.Jobs, func(job Entry) bool {
		if !job.Preemptible || job.isLeaving() {
			return false
		}
		_, asked := s.askerOf(job.run())
		return asked
	}))
}

// askerOf returns a live, ordinary waiter that has asked a job to leave. The job takes
// its word for the rest: a check would need the driver, and would stop no forger, who
// can as well queue for that GPU.
func (s State) askerOf(job run) (_ Entry, found bool) {
	for _, e := range s.Queue {
		if e.mayAsk() && slices.Contains(e.promise.Asked, job) {
			return e, true
		}
	}
	return Entry{}, false
}
