package queue

import (
	"context"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	// reopeningPatience is how long a waiter that is no longer kept out gives those that still
	// are. They may only be later to notice, and the queue should go on in its order.
	reopeningPatience = ledger.FastHeartbeat + time.Second
	reopeningRetry    = 200 * time.Millisecond
)

var errReopening = &placement.Refusal{Reason: "earlier jobs may be about to go on"}

// Barred reports whether the house rules hold a waiter.
func Barred(r ledger.Record) bool {
	return r.Want.Hold == SetAside || r.Want.Hold == OverShare || r.Want.Hold == OverTime
}

// isKeptOut is true of the holds that come and go for many waiters at once.
func isKeptOut(r ledger.Record) bool { return Barred(r) || r.Want.Hold == OutOfProcesses }

func (t Terms) whyHeld() *placement.Refusal {
	own := t.Record
	switch {
	case Barred(own) && t.forbidden != nil && t.hold != SetAside:
		return t.forbidden
	case own.Want.Hold == OnHold:
		return &placement.Refusal{Reason: "it was held by 'gpurun update --hold'"}
	case !Dormant(own):
		return &placement.Refusal{Reason: "cannot have " + own.Request().String() + " yet"}
	case len(own.Want.After) > 0:
		return &placement.Refusal{Reason: "it was still waiting for job " + text.List(own.Want.After, maxNamed)}
	}
	return &placement.Refusal{Reason: "it was not yet ready to start"}
}

func (t Terms) awaitsOthers(v View) bool {
	mayFollow := func(e ledger.Entry) bool { return e.ID != t.Record.ID && !e.Suspended && isKeptOut(e.Record) }
	return v.Now.Sub(t.reopened) < reopeningPatience && slices.ContainsFunc(v.Queue, mayFollow)
}

// standAside is a wait that asks nothing of others, nor counts as an outage.
func (d *Decision) standAside() {
	*d = Decision{Action: Wait, Terms: d.Terms, Reason: d.Reason, Queued: d.Queued, Position: Position{Number: d.Position.Number}}
}

// standBy is for a waiter that the rules hold. It lets go of the driver and minds no fault,
// since its GPUs may be closed for the driver to be replaced.
func (d *Decision) standBy() {
	d.standAside()
	d.Reason, d.Patient = d.Terms.whyHeld(), true
}

// awaitProcesses is for a waiter whose user has too few left to start its job.
func (d *Decision) awaitProcesses(v View) {
	d.standAside()
	d.Terms.Record.Want.Hold = OutOfProcesses
	d.Until = v.Now.Add(d.Position.heartbeat())
}

func (a *acquisition) isHeld() bool { return a.Terms.Record.Want.Hold != "" }

// hearWhileHeld keeps up with the rules, which takes no driver.
func (a *acquisition) hearWhileHeld(ctx context.Context, m ledger.Message) (worthTrying bool) {
	if m != ledger.Beat && m != reviewRules {
		return false
	}
	worthTrying = a.review(ctx)
	// No poller tells the others. Those that it wakes need not wake the rest again.
	if m == ledger.Beat && !a.isHeld() {
		state, _ := a.book.Read()
		a.book.Wake(reviewRules, lists.Filter(state.Queue, func(e ledger.Entry) bool { return Barred(e.Record) })...)
	}
	return worthTrying
}

// takeAmendment publishes a request that its launcher has changed.
func (a *acquisition) takeAmendment(ctx context.Context) (worthTrying bool) {
	wasHeld := a.isHeld()
	worthTrying = a.review(ctx)
	if a.isHeld() && !wasHeld {
		a.standBy()
		a.waiter.Revise(a.Terms.Record, a.Ask)
	}
	if wasHeld && !a.isHeld() {
		a.waiter.Post(ledger.Beat) // which sees whether a poller is needed
	}
	if a.isHeld() {
		return false
	}
	return worthTrying || wasHeld
}

// wakeSiblings has a few more of the user's waiters find out that they cannot start. Each
// would otherwise keep a GPU from other users until the poller came to it.
func (a *acquisition) wakeSiblings() {
	state, _ := a.book.Read()
	siblings := lists.Filter(ledger.Own(state.Queue), listens)
	a.book.Wake(tryNow, siblings[:min(len(siblings), frontPlaces)]...)
}
