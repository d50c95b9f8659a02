package machine

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/queue"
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
	// verified means that [Machine.Verify] left no memory of the job to wait for.
	verified bool
	// wanted means that a waiter needed the idle job gone when that was last asked.
	wanted atomic.Bool

	granted queue.Result

	// These are set only for a borrower.
	yield       chan Job
	stopLending context.CancelFunc
}

func (m *Machine) lease(grant Grant, granted queue.Result) *Lease {
	granted.View.Queue = nil // it may be long, and is kept for as long as the job runs
	l := &Lease{Grant: grant, machine: m, claim: granted.Claim, granted: granted}
	if l.claim == nil {
		return l
	}
	m.leases[l.ID] = l
	if l.claim.Record.Preemptible {
		l.lend()
	}
	return l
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
	// Container names the job's container, if it has one, in up to 8 KiB. Processes and
	// their descendants then count as the job's wherever they run.
	Container string
	// Settled means that the job has held its memory for long enough to be judged by it.
	Settled bool
	// IdleSince is since when the job has shown no work on its GPUs. It is zero while
	// it works, or may.
	IdleSince time.Time
}

// Update tells other launchers of the job, and makes the claim again if it was
// deleted. Call it every few seconds.
func (l *Lease) Update(p Progress) {
	l.note(func(n *ledger.Note) {
		if !p.IdleSince.Equal(n.IdleSince) {
			n.Offered = false
			l.wanted.Store(false)
		}
		n.Top, n.Processes, n.Container = p.Top, slices.Clone(p.Processes), p.Container
		n.Settled, n.IdleSince = p.Settled, p.IdleSince
	})
}

func (l *Lease) note(change func(*ledger.Note)) {
	if l.claim != nil {
		l.claim.Note(change)
	}
}

// Ending tells other launchers that the job is being ended, and that its GPUs should
// be free by the deadline. One that needs them waits until then, and is not refused.
func (l *Lease) Ending(deadline time.Time) {
	l.note(func(n *ledger.Note) { n.EndsBy, n.Yielding = deadline, n.Yielding || l.wanted.Load() })
}

// Renewed gives the new File whenever the claim was deleted, and has been made again.
func (l *Lease) Renewed() <-chan *os.File {
	if l.claim == nil {
		return nil
	}
	return l.claim.Renewed()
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
	case l.verified:
		l.claim.Release()
	default:
		l.claim.ReleaseUnverified()
	}
	delete(l.machine.leases, l.ID)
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
		queue.WakeSuccessors(&m.ledger, reading.Snapshot)
	}
}
