package machine

import (
	"context"
	"os"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/supervisor/process"
)

// handoverPatience bounds the reading by which a release wakes its successors.
// Without it they notice within a second.
const handoverPatience = time.Second

// A Lease is a grant and the claim behind it. The claim lasts until it is
// released, or until every process that has its File open has died. Update,
// Ending and OfferIdle may be called from any goroutine.
type Lease struct {
	Grant

	machine  *Machine
	claim    *ledger.Claim // nil if nothing is claimed
	released bool
	granted  ledger.Attempt
	// These are nil unless the job is a borrower.
	yield       chan Job
	stopLending context.CancelFunc
}

// File returns the file that keeps the claim alive, or nil. Give it to the job's
// supervisor, so that the claim outlasts the caller while the job is being ended.
func (l *Lease) File() *os.File {
	if l.claim == nil {
		return nil
	}
	return l.claim.File()
}

// Progress is what a launcher has last seen of its job.
type Progress struct {
	// Top is the PID of the job's first process.
	Top int
	// Processes are the proof that `gpurun clean` has, should the launcher be killed.
	Processes []process.ID
	// Settled means that the job has held its memory for long enough to be judged by it.
	Settled bool
	// IdleSince is since when the job has shown no work on its GPUs. It is zero while
	// it works, or may.
	IdleSince time.Time
}

// Update tells other launchers of the job, and makes the claim again if it was
// deleted. Call it every few seconds.
func (l *Lease) Update(p Progress) {
	if l.claim != nil {
		l.claim.Update(ledger.Note{Top: p.Top, Settled: p.Settled, IdleSince: p.IdleSince, Processes: p.Processes})
	}
}

// Ending tells other launchers that the job is being ended, and that its GPUs should
// be free by the deadline. One that needs them waits until then, and is not refused.
func (l *Lease) Ending(deadline time.Time) {
	if l.claim != nil {
		l.claim.Ending(deadline)
	}
}

// OnRenew has hold called with the new File whenever the claim was deleted, and has
// been made again. It may be called from another goroutine, and must not use the lease.
func (l *Lease) OnRenew(hold func(*os.File)) {
	if l.claim != nil {
		l.claim.OnRenew(hold)
	}
}

// Release gives the GPUs up, and wakes the waiters that now fit. Survivors, the
// processes of the job that would not die, stay on record as its leftovers. A second
// Release does nothing.
//
// Unless [Machine.Verify] has waited for the job's memory, a launch that lacks only
// that memory waits for it, for up to a minute.
func (l *Lease) Release(survivors ...process.ID) {
	if l.claim == nil || l.released {
		return
	}
	l.released = true
	if l.stopLending != nil {
		l.stopLending()
	}
	switch {
	case len(survivors) > 0:
		l.claim.Abandon(survivors)
	case l.machine.verified:
		l.claim.Release()
	default:
		l.claim.ReleaseUnverified()
	}
	l.machine.verified = false
	l.machine.wakeWaiters()
	// The probe then dies beside whatever the caller does last.
	l.machine.driver.Stop()
}

func (m *Machine) wakeWaiters() {
	if !m.ledger.HasQueue() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), handoverPatience)
	defer cancel()
	reading, err := m.read(ctx, driver.Query{})
	if err == nil {
		m.ledger.Dispatch(reading.Snapshot)
	}
}
