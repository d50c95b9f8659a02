package queue

import (
	"context"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
)

// The messages that wake a waiter.
const (
	tryNow       = ledger.Beat + 1 + iota // it may fit; to a running job, it is asked to leave
	startPolling                          // its poll group has no poller
	reviewRules                           // the house rules may have changed
	learn                                 // a job of its user has ended

	// A position is a message too: these bits, and its number.
	positionBit ledger.Message = 1 << 31
	nextBit     ledger.Message = 1 << 30
)

func (p Position) message() ledger.Message {
	m := positionBit | ledger.Message(p.Number)
	if p.Next {
		m |= nextBit
	}
	return m
}

// sleep returns when it is worth trying again. Meanwhile it polls the driver if that
// falls to this waiter.
func (a *acquisition) sleep(ctx context.Context) error {
	var due <-chan time.Time
	if !a.Until.IsZero() {
		due = time.After(time.Until(a.Until))
	}
	var messages <-chan ledger.Message
	var amendments <-chan struct{}
	if a.waiter != nil {
		messages, amendments = a.waiter.Messages(), a.launcher.Amendments
	}
	if a.waiter != nil && a.ready == nil && Dormant(a.request.Record) {
		a.ready = make(chan error, 1)
		go func() { a.ready <- a.launcher.Ready(ctx) }()
	}
	for worthTrying := false; !worthTrying; {
		a.rest()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due:
			return nil
		case err := <-a.ready:
			if err != nil {
				return err
			}
			a.request.Want.Hold = ""
			a.waiter.Post(ledger.Beat)
			a.review(ctx)
			worthTrying = !a.isHeld()
		case <-a.poller.due:
			a.poll(ctx)
			worthTrying = a.review(ctx)
		case <-amendments:
			a.launcher.Amend(func() { worthTrying = a.takeAmendment(ctx) })
		case m := <-messages:
			worthTrying = a.hear(ctx, m)
		}
	}
	// The try that follows makes stale what came while the waiter was busy or stopped.
	for range len(messages) {
		if m := <-messages; m == startPolling {
			a.waiter.Post(m)
		}
	}
	return nil
}

// rest lets go of the driver, and of the others' records, unless they will soon be needed.
func (a *acquisition) rest() {
	if a.waiter == nil {
		return
	}
	inUse := a.Brief || a.poller.due != nil || len(a.waiter.Messages()) > 0
	if inUse && !a.isHeld() {
		return
	}
	a.launcher.Rest(a.Position.Next)
	if !a.Position.Next {
		parent := lists.Filter(a.View.Jobs, func(job ledger.Entry) bool { return job.ID == a.request.Within })
		a.View.State, a.BlockedBy = ledger.State{Jobs: parent}, nil
		a.book.Forget()
	}
}

func (a *acquisition) hear(ctx context.Context, m ledger.Message) (worthTrying bool) {
	switch {
	case a.isHeld():
		return a.hearWhileHeld(ctx, m)
	case m&positionBit != 0:
		return a.move(ctx, Position{Number: int(m &^ (positionBit | nextBit)), Next: m&nextBit != 0})
	case m == ledger.Beat:
		if !a.waiter.Standing().Wakeable { // so it must look for itself
			return true
		}
		if a.book.Poller(a.Terms.Record.Want.PollGroup, pollerPatience) == "" {
			a.waiter.Post(startPolling)
		}
		return a.review(ctx)
	case m == reviewRules:
		return a.review(ctx)
	case m == learn:
		return a.learn(ctx)
	case m == startPolling && a.poller.due == nil:
		a.poll(ctx)
	}
	return m == tryNow
}

// move takes a new position. That mostly means that a job has ended, and another has
// started.
func (a *acquisition) move(ctx context.Context, to Position) (worthTrying bool) {
	a.Position, a.Asked, a.BlockedBy = to, nil, nil
	a.waiter.BeatEvery(a.Position.heartbeat())
	a.launcher.Tell(a.View, a.Decision)
	if to.atFront() {
		state, _ := a.book.ReadClaims()
		a.book.Keep(state.Jobs)
	}
	// Those behind learn before they start anyway, and there may be hundreds.
	isDue := !a.request.Want.Reserve && time.Since(a.learned) > ledger.SlowHeartbeat
	shouldLearn := to.atFront() || isDue
	return shouldLearn && a.learn(ctx)
}

func (a *acquisition) learn(ctx context.Context) (worthTrying bool) {
	if !a.request.Want.Learns {
		return false
	}
	a.learned = time.Now()
	a.launcher.Learn(ctx)
	return a.review(ctx)
}

// review brings the terms up to date without reading the driver, and tells the others.
// Behind the front it is left to the poller to see whether they fit.
func (a *acquisition) review(ctx context.Context) (worthTrying bool) {
	if a.Terms.closure != "" {
		return a.reviewClosed(ctx)
	}
	revised, err := a.launcher.Revise(ctx, a.request, a.View.Snapshot)
	if err != nil {
		return false
	}
	// The others would take up to a slow heartbeat to notice.
	if revised.RulesChanges != a.request.RulesChanges && a.poller.due != nil {
		state, _ := a.book.Read()
		a.book.Wake(reviewRules, state.Queue...)
	}
	a.request, a.View.Now = revised, time.Now()
	wasBarred := Barred(a.Terms.Record)
	a.Terms, _ = termsFor(a.View, a.request, a.Terms) // only a new request can be forbidden
	if a.request.waits() && Barred(a.Terms.Record) {
		a.standBy()
		a.waiter.Revise(a.Terms.Record, a.Ask)
		a.launcher.Tell(a.View, a.Decision)
		return false
	}
	changed := a.waiter.Revise(a.Terms.Record, a.Ask)
	if wasBarred {
		a.waiter.Post(ledger.Beat) // which sees whether a poller is needed
	}
	return changed && a.Position.atFront() && !Dormant(a.Terms.Record)
}
