package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/gpurun/gpurun/placement"
)

var errRequeued = &placement.Refusal{Reason: "it has yielded its GPUs"}

// A Requeued is a job between two runs. Its record keeps it within the reach of
// `gpurun cancel`.
type Requeued struct {
	ticket   *ticket
	snapshot placement.Snapshot
}

// Requeue lists the job of a granted attempt as a waiter that is not ready. Call it
// before the claim is released.
func (l *Ledger) Requeue(granted Attempt) *Requeued {
	a := granted.Applicant
	a.Since, a.Hold, a.After = time.Now(), NotReady, nil
	a.Restarts++
	return &Requeued{ticket: l.enqueue(a.waitRecord(granted.Snapshot), position{}), snapshot: granted.Snapshot}
}

// Reacquire is Acquire for a job that has run. It goes to the queue without asking
// the driver, so that a passing fault does not cost the job its work.
func (l *Ledger) Reacquire(ctx context.Context, job *Requeued, driver Driver, launcher Launcher) (Attempt, error) {
	leave := sync.OnceFunc(job.ticket.leave)
	defer leave()
	defer l.forgetDeleted()
	applicant, err := launcher.Apply(ctx, job.snapshot)
	if err != nil {
		return Attempt{}, err
	}
	q := acquisition{ledger: l, driver: driver, launcher: launcher, findDeleted: sync.OnceFunc(l.findDeleted), onQueued: leave}
	first := Attempt{Applicant: applicant, Snapshot: job.snapshot, position: position{place: 1}}
	return l.conclude(q.queue(ctx, first, errRequeued))
}
