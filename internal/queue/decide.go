package queue

import (
	"cmp"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/placement"
)

const (
	// secondLook is the pause before a refusal or an ask is final. A job that was signalled
	// just before needs a moment to note that it is ending. And one that ended between the
	// snapshot and the state has left its memory in the first, and no claim in the second.
	secondLook = 50 * time.Millisecond

	// LongOutage is how long a waiter sits out a fault of the driver, a card or the directory.
	LongOutage = 5 * time.Minute
	// briefOutage is how long one that has never had a place gives the directory, which is
	// then more likely unusable for good.
	briefOutage = 5 * time.Second
	outageRetry = time.Second
)

// An Action is what a launcher does next.
type Action int

// The actions.
const (
	Start Action = iota + 1
	Wait
	Refuse
)

// A Decision is what to do now. The next is made from it.
type Decision struct {
	Action Action
	Terms  Terms
	// Choice has the GPUs to start on, and Passes the waiters that the job goes before.
	Choice placement.Choice
	Passes []string
	// Reason is why it waits or is refused.
	Reason error

	// Until is when a wait ends by itself. If it is zero, it lasts until a wake-up.
	Until time.Time
	// Queued is when it took a place in the queue, or zero while it has none.
	Queued   time.Time
	Position Position
	// Ask is whom it asks to leave, and Asked those of them that are new.
	Ask   ledger.Ask
	Asked []ledger.Entry
	// Ending are jobs that it waits for without queueing, until EndingBy at most.
	Ending   []ledger.Entry
	EndingBy time.Time
	// BlockedBy and StartsBy are as in a Place.
	BlockedBy []ledger.Entry
	StartsBy  time.Time
	// Outage is since when it sits out a fault, or zero.
	Outage time.Time
	// Patient means that a rule has held it, and that it has not seen the driver since. It
	// waits for that however long the maintenance overruns.
	Patient bool
	// Brief means that the next try will come soon.
	Brief bool

	lookedTwice bool
	asking      asking
}

// Decide says what a launcher does, given its last decision, which is zero on arrival.
func Decide(v View, r Request, last Decision) Decision {
	d := Decision{
		Terms: last.Terms, Queued: last.Queued, Position: last.Position, Ask: last.Ask, EndingBy: last.EndingBy,
		Outage: last.Outage, lookedTwice: last.lookedTwice, asking: last.asking, Reason: v.Fault,
	}
	d.Patient = last.Patient && isDriverFault(v.Fault)
	if last.Patient && !d.Patient {
		d.Outage = time.Time{}
	}
	needed := last.Ask
	if v.Fault == nil {
		needed = d.answer(v, r)
	}
	switch {
	case d.lacksDriver(v):
		d.awaitDriver(v, r)
	case d.Reason == nil && d.Terms.awaitsOthers(v):
		d.Action, d.Reason, d.Until, d.Brief = Wait, errReopening, v.Now.Add(reopeningRetry), true
	case d.Reason == nil && v.Unusable == nil, d.Reason == nil && !r.hasJob():
		d.Action = Start
	case d.Reason == nil:
		d.withoutClaim(v, r)
	case d.Queued.IsZero():
		d.arrive(v, r, needed)
	default:
		d.stay(v, r, needed)
	}
	isLate := !r.Deadline.IsZero() && !v.Now.Before(r.Deadline)
	if d.Action == Wait && !d.Queued.IsZero() && isLate {
		return d.timedOut()
	}
	return d
}

// answer finds the launcher's turn, and returns whom that calls for asking.
func (d *Decision) answer(v View, r Request) (needed ledger.Ask) {
	last := d.Terms
	if d.Queued.IsZero() {
		last = Terms{}
	}
	if d.Terms, d.Reason = termsFor(v, r, last); d.Reason != nil {
		return ledger.Ask{}
	}
	// One that is held is asked about too, so that it does not wait for the impossible.
	own := d.Terms.Record
	own.Want.Hold = ""
	place := v.placeOf(own, r.User)
	turn := place.Turn
	isPossible := turn.Err == nil || mayFitLater(turn.Err)
	holdIsTheReason := isPossible || d.Terms.forbidden != nil
	if d.Terms.Record.Want.Hold != "" && holdIsTheReason {
		turn, place.Next = placement.Turn{Err: d.Terms.whyHeld()}, false
	}
	d.Choice, d.Passes, d.Position, d.Reason = turn.Choice, turn.Passes, place.Position, cmp.Or(turn.Err, v.Filled)
	if !r.hasJob() {
		return ledger.Ask{}
	}
	return v.askFor(turn)
}

// withoutClaim is for a job that fits while the directory is unusable. Waiters do not
// go ahead at once, since they would all start on the same GPU.
func (d *Decision) withoutClaim(v View, r Request) {
	d.Reason = v.Unusable
	hasTime := r.Deadline.IsZero() || r.Deadline.Sub(v.Now) > briefOutage
	mayPass := r.waits() && !errors.Is(d.Reason, syscall.EMFILE) // its own limit will not
	switch {
	case mayPass && d.Queued.IsZero() && hasTime:
		d.Action, d.Queued = Wait, v.Now
	case mayPass && v.Placeless && v.Now.Sub(d.Queued) <= briefOutage:
		d.Action = Wait
	case mayPass && !d.Queued.IsZero() && !v.Placeless:
		d.endure(v)
	case r.Exclusive:
		d.Action, d.Reason = Refuse, NoClaimError{v.Unusable}
	default:
		d.Action, d.Reason = Start, nil
	}
}

// arrive is for a launcher that cannot start, and is not in the queue.
func (d *Decision) arrive(v View, r Request, needed ledger.Ask) {
	if refusalOf(d.Reason) == nil {
		d.Action = Refuse
		return
	}
	isWorthWaiting := len(needed.Attempts) > 0
	if r.waits() {
		isWorthWaiting = mayFitLater(d.Reason)
	}
	if isWorthWaiting {
		d.Queued = v.Now
		d.wait(v, r, needed)
		return
	}
	ending, deadline := v.endings(d.Terms.Record, r.User)
	if d.EndingBy.IsZero() {
		d.Ending, d.EndingBy = ending, deadline
	}
	switch {
	case len(ending) > 0 && v.Now.Before(d.EndingBy):
		d.Action, d.Until, d.lookedTwice = Wait, v.Now.Add(backoff(v.Now.Sub(r.Since))), false
	case mayFitLater(d.Reason) && !d.lookedTwice:
		d.Action, d.Until, d.lookedTwice = Wait, v.Now.Add(secondLook), true
	default:
		d.Action = Refuse
	}
}

// stay is for a waiter that still cannot start.
func (d *Decision) stay(v View, r Request, needed ledger.Ask) {
	neverPlaced := v.Placeless && r.needsClaim() && v.Now.Sub(d.Queued) > briefOutage
	switch {
	case errors.Is(d.Reason, syscall.EMFILE), neverPlaced:
		d.Action = Refuse
	case mayFitLater(d.Reason), r.waits() && Barred(d.Terms.Record):
		d.Outage = time.Time{}
		d.wait(v, r, needed)
	case r.waits() && errors.Is(d.Reason, syscall.EAGAIN):
		d.awaitProcesses(v)
	case !r.waits(), refusalOf(d.Reason) != nil && outgrowsParent(v, r, d.Terms.Record):
		d.Action = Refuse
	case refusalOf(d.Reason) != nil: // nobody should leave for a waiter whose card is lost
		d.ask(v, r, needed)
		d.endure(v)
	default: // without an answer, what it has asked stands
		d.endure(v)
	}
}

// wait is for a waiter that other jobs keep from starting.
func (d *Decision) wait(v View, r Request, needed ledger.Ask) {
	if r.waits() && Barred(d.Terms.Record) {
		d.standBy()
		return
	}
	d.Action = Wait
	d.ask(v, r, needed)
	if !r.waits() {
		d.waitOnlyForAsked(v)
		return
	}
	if d.Brief || v.Fault != nil || Dormant(d.Terms.Record) {
		return
	}
	outlook, live := v.with(d.Terms.Record, r.User).outlooks()[r.ID], v.liveByID()
	for _, id := range outlook.BlockedBy {
		if e, found := live[id]; found {
			d.BlockedBy = append(d.BlockedBy, e)
		}
	}
	d.StartsBy = outlook.StartsBy
}

// endure keeps the place through a fault, until that has lasted too long.
func (d *Decision) endure(v View) {
	if d.Outage.IsZero() {
		d.Outage = v.Now
	}
	d.Action, d.Until = Wait, v.Now.Add(outageRetry)
	switch {
	case v.Now.Sub(d.Outage) <= LongOutage:
	case d.Patient:
		d.Until = v.Now.Add(closedRetry)
	default:
		d.Action, d.Reason = Refuse, OutageError{d.Reason}
	}
}

// timedOut gives a refusal even if a fault was in the way: the job was not started, and
// may be tried again.
func (d Decision) timedOut() Decision {
	refusal := &placement.Refusal{Reason: d.Reason.Error()}
	if cause := refusalOf(d.Reason); cause != nil {
		refusal.OverQuota = cause.OverQuota
	}
	d.Action, d.Reason = Refuse, errors.Join(ErrTimedOut, refusal)
	return d
}

// outgrowsParent tells a nested request that can never be met from one that a fault,
// or late memory, only makes seem so.
func outgrowsParent(v View, r Request, own ledger.Record) bool {
	isFaulty := func(g placement.GPU) bool {
		concerned := g.UUID == "" || slices.Contains(own.Want.Among, g.UUID)
		isUnreadable := g.Fault != "" || g.Free == placement.Unknown
		return concerned && isUnreadable
	}
	if own.Within == "" || slices.ContainsFunc(v.Snapshot.GPUs, isFaulty) {
		return false
	}
	ending, _ := v.endings(own, r.User)
	return len(ending) == 0
}
