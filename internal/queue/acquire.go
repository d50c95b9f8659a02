package queue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// A Launcher is the caller of Acquire.
type Launcher struct {
	// Read reads the driver. Rest lets go of it, unless the waiter is next in line and it
	// is slow to start.
	Read func(context.Context, driver.Query) (driver.Reading, error)
	Rest func(next bool)
	// Prepare comes before each try, and returns the keeper if one is wanted.
	Prepare func(wantsKeeper bool) (proc.ID, error)
	// Revise brings the candidates, the size and the rules of a request up to date. After an
	// error only its time limit is.
	Revise func(context.Context, Request, placement.Snapshot) (Request, error)
	// Closure, if set, names a house rule that closes GPUs now, or returns "". It needs no driver.
	Closure func(context.Context) string
	// Learn has another look at the size, for a request that Learns.
	Learn func(context.Context)
	// Ready blocks until a request that is Following or BackingOff is so no longer.
	Ready func(context.Context) error
	// Amend is called for each token in Amendments. It may change what Revise gives, and
	// then calls publish.
	Amendments <-chan struct{}
	Amend      func(publish func())
	// Tell is given each wait that is decided, and each move in the queue.
	Tell func(View, Decision)
}

// A Result is how Acquire ended: the last decision, and what it was made from.
type Result struct {
	Decision
	View View
	// Claim is nil if the request was refused or only chooses, or if the View is Unusable.
	Claim *ledger.Claim
}

// An acquisition is one call of Acquire.
type acquisition struct {
	// Result is the latest decision, whose Terms and Position are the launcher's own.
	Result
	launcher Launcher
	book     *ledger.Ledger
	request  Request
	// searched means that /proc has been searched for deleted claims.
	searched bool

	// The rest is for a launcher that is in the queue.
	waiter  *ledger.Waiter
	ready   chan error // gives the result of Ready
	learned time.Time
	poller  poller
}

// Acquire chooses GPUs and claims them, waiting first if need be. A borrower that has
// yielded goes on from its place; for any other job that is nil.
func Acquire(ctx context.Context, book *ledger.Ledger, l Launcher, r Request, from *Requeued) (Result, error) {
	a := &acquisition{launcher: l, book: book, request: r}
	defer book.CloseKept()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	err := a.run(ctx, cancel, from)
	a.leave()
	switch {
	case err != nil && errors.Is(context.Cause(ctx), ErrTimedOut):
		err = a.timedOut().Reason
	case refusalOf(err) != nil && !errors.Is(err, ErrTimedOut) && a.request.needsClaim():
		// An unusable directory is worse news than a refusal: an idle GPU would not help.
		if unusable := cmp.Or(a.View.Unusable, book.Check()); unusable != nil {
			err = NoClaimError{unusable}
		}
	case err == nil && a.waiter != nil && r.Want.Learns:
		WakeSuccessors(book, a.View.Snapshot) // it may have left more room than was expected
	}
	return a.Result, err
}

func (a *acquisition) run(ctx context.Context, cancel context.CancelCauseFunc, from *Requeued) error {
	if from != nil {
		if err := a.resume(ctx, from); err != nil {
			return err
		}
	}
	var deadline *time.Timer
	for {
		d := a.try(ctx)
		if d.Action != Start && ctx.Err() != nil {
			return ctx.Err()
		}
		a.Decision = d
		if d.Action != Wait {
			return d.Reason
		}
		if deadline == nil && !d.Queued.IsZero() && !a.request.Deadline.IsZero() {
			// A deadline on the context would hurry the driver into answering for fewer cards.
			deadline = time.AfterFunc(time.Until(a.request.Deadline), func() { cancel(ErrTimedOut) })
			defer deadline.Stop()
		}
		a.publish()
		a.launcher.Tell(a.View, a.Decision)
		if err := a.sleep(ctx); err != nil {
			return err
		}
	}
}

// publish tells the others of a wait in the queue.
func (a *acquisition) publish() {
	if a.Queued.IsZero() {
		return
	}
	if a.waiter == nil {
		a.waiter = a.book.Enqueue(a.Terms.Record, a.Position.heartbeat())
		if a.waiter.Standing().Placeless && a.View.Unusable == nil {
			a.View.Unusable = a.book.Check()
		}
		a.waiter.Post(ledger.Beat) // which sees whether a poller is needed
	}
	if changed := a.waiter.Revise(a.Terms.Record, a.Ask); changed && a.Terms.Record.Want.Hold == OutOfProcesses {
		a.wakeSiblings()
	}
	a.waiter.BeatEvery(a.Position.heartbeat())
	a.book.Wake(tryNow, a.Asked...)
	a.book.Keep(a.View.Jobs)
}

func (p Position) heartbeat() time.Duration {
	if p.atFront() {
		return ledger.FastHeartbeat
	}
	return ledger.SlowHeartbeat
}

func (a *acquisition) leave() {
	if a.waiter != nil {
		a.waiter.Leave()
		a.handOverPolling()
	}
}

// A Requeued is a job between two runs. Its record keeps it within the reach of
// `gpurun cancel`.
type Requeued struct {
	waiter *ledger.Waiter
	last   Result
}

// Requeue lists a job that has run as a waiter that backs off. Call it before the claim
// is released.
func Requeue(book *ledger.Ledger, granted Result) *Requeued {
	own := &granted.Terms.Record
	own.Since, own.Want.Hold, own.Want.After = time.Now(), BackingOff, nil
	own.Restarts++
	return &Requeued{waiter: book.Enqueue(*own, ledger.FastHeartbeat), last: granted}
}

// resume queues without asking the driver, so that a passing fault does not cost the job
// its work.
func (a *acquisition) resume(ctx context.Context, from *Requeued) error {
	a.waiter, a.View = from.waiter, from.last.View
	a.Decision = Decision{Action: Wait, Terms: from.last.Terms, Queued: time.Now(), Position: Position{Number: 1}, Brief: true}
	a.Reason = &placement.Refusal{Reason: "it has given its GPUs back"}
	a.waiter.Post(ledger.Beat)
	a.review(ctx)
	a.launcher.Tell(a.View, a.Decision)
	if !a.isHeld() {
		return nil
	}
	return a.sleep(ctx)
}
