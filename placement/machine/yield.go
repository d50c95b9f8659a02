package machine

import (
	"context"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// Yield gives, once, the waiter that a borrower must make way for. End the job within
// [Limits.YieldGrace], and call [Lease.Requeue]. For any other job it is nil.
func (l *Lease) Yield() <-chan Job { return l.yield }

// Requeue is Release for a borrower that will run again. The job stays in the queue,
// holding nobody up, until Reserve is called with the same ID, which must follow.
func (l *Lease) Requeue(survivors ...process.ID) {
	if l.yield != nil && !l.released {
		l.machine.requeued[l.ID] = l.machine.ledger.Requeue(l.granted)
	}
	l.Release(survivors...)
}

// OfferIdle tells waiters that the job has been idle for long enough to be ended for
// them, and returns one that needs it gone. They take a second or so to answer, so ask
// again with each sample. The offer lapses when [Progress.IdleSince] changes.
func (l *Lease) OfferIdle(sample placement.Snapshot) (waiter Job, wanted bool) {
	if l.claim == nil || l.yield != nil {
		return Job{}, false
	}
	entry, wanted := l.machine.ledger.OfferIdle(l.claim, sample)
	return jobOf(entry), wanted
}

// lend listens for waiters until the lease is released.
func (l *Lease) lend(granted ledger.Attempt) {
	ctx, stop := context.WithCancel(context.Background())
	l.granted, l.yield, l.stopLending = granted, make(chan Job, 1), stop
	spare := &spareProbe{driver.Client{Timeout: l.machine.driver.Timeout}}
	go func() {
		waiter, err := l.machine.ledger.AwaitYield(ctx, l.claim, spare)
		if err == nil {
			l.yield <- jobOf(waiter)
		}
	}()
}

// A spareProbe is a second one, since the machine's is the caller's while a job runs.
// It is started only while a waiter of the first release is in the queue.
type spareProbe struct{ client driver.Client }

func (p *spareProbe) Read(ctx context.Context, only []int) (ledger.Reading, error) {
	reading, err := p.client.Read(ctx, driver.Query{Only: only})
	return ledger.Reading{Snapshot: reading.Snapshot, Finished: reading.Finished}, err
}

func (p *spareProbe) Close()   { p.client.Close() }
func (p *spareProbe) StandBy() {}
