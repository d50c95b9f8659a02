package queue

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/placement"
)

const (
	// endingFirst is how long a waiter gives jobs that are ending anyway, before it
	// asks another to leave.
	endingFirst = time.Second
	// yieldSlack is added to the time that a borrower says it may take to end.
	yieldSlack = 5 * time.Second
)

// asking is how far a waiter has got with having others leave.
type asking struct {
	// proposal is another ask that the tries have called for since proposed, or nil.
	proposal *ledger.Ask
	proposed time.Time
	// deadline is when those asked should have gone.
	deadline time.Time
}

// askFor returns the ask that a turn calls for.
func (v View) askFor(turn placement.Turn) (ask ledger.Ask) {
	if len(turn.Yield) == 0 {
		return ask
	}
	for _, job := range v.Jobs {
		if slices.Contains(turn.Yield, job.ID) {
			ask.Attempts = append(ask.Attempts, job.Attempt())
		}
	}
	ask.GPUs = slices.Sorted(slices.Values(turn.HeldBack))
	return ask
}

func sameAsk(a, b ledger.Ask) bool {
	return slices.Equal(a.GPUs, b.GPUs) && slices.Equal(a.Attempts, b.Attempts)
}

// named returns the running jobs that an ask names.
func (v View) named(ask ledger.Ask) []ledger.Entry {
	return lists.Filter(v.Jobs, func(job ledger.Entry) bool { return slices.Contains(ask.Attempts, job.Attempt()) })
}

// ask changes whom the waiter asks only when two tries agree. One alone may have seen the
// memory of a job that has just left, and no longer its claim.
func (d *Decision) ask(v View, r Request, needed ledger.Ask) {
	a := &d.asking
	switch {
	case sameAsk(needed, d.Ask):
		a.proposal = nil
	case a.proposal == nil || !sameAsk(*a.proposal, needed):
		a.proposal, a.proposed = &needed, v.Now
		d.Until = v.Now.Add(secondLook)
	case d.betterToWait(v, r):
		d.Until = v.Now.Add(secondLook)
	default:
		d.adopt(v, needed)
	}
	areLeaving := len(d.Ask.Attempts) > 0 && v.Now.Before(a.deadline)
	d.Brief = areLeaving || a.proposal != nil
}

// betterToWait reports whether jobs that are already ending make the proposal needless:
// those that were asked, whose memory is late, or others that should not take long.
func (d *Decision) betterToWait(v View, r Request) bool {
	if ending, _ := v.endings(d.Terms.Record, r.User); len(ending) == 0 {
		return false
	}
	proposal := *d.asking.proposal
	someStay := slices.ContainsFunc(v.named(proposal), func(job ledger.Entry) bool { return !isLeaving(job) })
	isTooSoon := someStay && v.Now.Sub(d.asking.proposed) < endingFirst
	return len(proposal.Attempts) == 0 || isTooSoon
}

func (d *Decision) adopt(v View, ask ledger.Ask) {
	d.Asked = lists.Filter(v.named(ask), func(job ledger.Entry) bool { return !slices.Contains(d.Ask.Attempts, job.Attempt()) })
	d.Ask, d.asking.proposal = ask, nil
	if len(ask.Attempts) == 0 { // it may now ask elsewhere
		d.Until = v.Now
	}
	for _, job := range d.Asked {
		if job.Preemptible || isLeaving(job) { // an idle job is warned first
			d.asking.deadline = later(d.asking.deadline, v.Now.Add(min(job.Ending, longestEnding)+yieldSlack))
		}
	}
}

// waitOnlyForAsked refuses a launch without --wait once it has nobody left to wait for.
func (d *Decision) waitOnlyForAsked(v View) {
	if d.Until.IsZero() && d.Brief {
		d.Until = d.asking.deadline
	}
	// Tries that never agree must end too.
	lastPatience := later(d.Queued, d.asking.deadline).Add(endingFirst + yieldSlack)
	if v.Placeless || d.Until.IsZero() || v.Now.After(lastPatience) {
		d.Action = Refuse
	}
}

// mayAsk is true of the waiters whose asks count.
func mayAsk(e ledger.Entry) bool { return listens(e) && !e.Preemptible && !e.Want.DryRun }

// AskerOf returns a live, ordinary waiter that has asked a job to leave. The job takes
// its word for the rest: a check would need the driver, and would stop no forger, who
// can as well queue for that GPU.
func AskerOf(state ledger.State, job ledger.Attempt) (_ ledger.Entry, found bool) {
	return lists.Find(state.Queue, func(e ledger.Entry) bool { return mayAsk(e) && slices.Contains(e.Note.Ask.Attempts, job) })
}
