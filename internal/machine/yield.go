package machine

import (
	"context"
	"os"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/supervisor/process"
)

// wakePause bounds what a flood on a borrower's FIFO can cost.
const wakePause = 20 * time.Millisecond

// Yield gives, once, the waiter or the house rule that a borrower must make way for. End the
// job within [Limits.YieldGrace], and call [Lease.Requeue]. For any other job it is nil.
func (l *Lease) Yield() <-chan Job { return l.yield }

// Requeue is Release for a job that will run again. The job stays in the queue,
// holding nobody up, until Reserve is called with the same ID, which must follow.
func (l *Lease) Requeue(survivors ...process.ID) {
	if l.claim != nil && !l.released {
		l.machine.requeued[l.ID] = queue.Requeue(&l.machine.ledger, l.granted)
	}
	l.Release(survivors...)
}

// OfferIdle tells waiters that the job has been idle for long enough to be ended for
// them, and returns one that needs it gone. They take a second or so to answer, so ask
// again with each sample. The offer lapses when [Progress.IdleSince] changes.
func (l *Lease) OfferIdle() (waiter Job, wanted bool) {
	var offered bool
	l.note(func(n *ledger.Note) {
		n.Offered = l.yield == nil && !n.IdleSince.IsZero()
		offered = n.Offered
	})
	if offered {
		l.claim.BeatEvery(ledger.FastHeartbeat)
		waiter, wanted = l.asker()
	}
	l.wanted.Store(wanted)
	return waiter, wanted
}

func (l *Lease) asker() (_ Job, found bool) {
	book := &l.machine.ledger
	if !book.HasQueue() {
		return Job{}, false
	}
	state, _ := book.Read()
	waiter, found := queue.AskerOf(state, l.claim.Record.Attempt())
	return jobOf(waiter), found
}

// lend listens for waiters, and watches the house rules, until the lease is released.
func (l *Lease) lend() {
	ctx, stop := context.WithCancel(context.Background())
	l.yield, l.stopLending = make(chan Job, 1), stop
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case m := <-l.claim.Messages():
				if cause, found := l.causeToYield(ctx, m); found && l.yieldTo(cause) {
					return
				}
				time.Sleep(wakePause)
			}
		}
	}()
}

func (l *Lease) causeToYield(ctx context.Context, m ledger.Message) (_ Job, found bool) {
	if m != ledger.Beat {
		return l.asker()
	}
	rule := l.granted.RuleToYieldTo(l.machine.rules.current(ctx, nil).own, os.Geteuid(), time.Now())
	return Job{Rule: rule}, rule != ""
}

// yieldTo reports false for a job that is already ending for a reason of its own.
func (l *Lease) yieldTo(cause Job) (yields bool) {
	l.note(func(n *ledger.Note) {
		yields = n.EndsBy.IsZero()
		n.Yielding = yields
	})
	if yields {
		l.yield <- cause
	}
	return yields
}
