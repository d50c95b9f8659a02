package machine

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// All is the Count for every usable candidate.
const All = queue.All

// CancelSignal is what `gpurun cancel` sends to the holder of a lease, or to a
// waiter. Catch it, as with signal.NotifyContext, and end the job.
const CancelSignal = queue.CancelSignal

// NewID returns a random job ID.
func NewID() string { return ledger.NewID() }

// A Request is what a job asks of the machine. Its zero value asks for the freest
// GPU, now.
type Request struct {
	// ID names the job to other users, and must be no other live job's. It is up to 32
	// digits and small letters. If it is empty, one is made.
	ID string
	// Name shows beside the ID in `gpurun status`. It is cut to 64 characters.
	Name string
	// Command shows there while the job is queued, if the caller's own arguments end in it.
	Command []string
	Filter  Filter
	// Avoid are the UUIDs of GPUs to pass over, as those that are marked as failing are.
	Avoid []string
	// Count is how many GPUs, all or none. Zero means one.
	Count int
	// Need must be available on each, and Reserve keeps it from later jobs.
	Need    placement.Size
	Reserve bool
	// Exclusive asks for idle GPUs, and keeps later jobs off them.
	Exclusive bool
	// AmongSiblings narrows Exclusive inside a job that shares its GPUs: it is then
	// enough that nothing else which that job launched is on them.
	AmongSiblings bool
	// Wait queues until the job fits, or until Deadline if that is not zero. Without
	// it a request waits only for jobs that are being ended.
	Wait     bool
	Deadline time.Time
	// Admitted says that the job is part of work that the house rules have allowed. If they
	// no longer do, it waits, as a job that is already queued does, and is not refused.
	Admitted bool
	// LastRules is what their file held then, or since. It applies while the file is broken.
	LastRules []byte
	// AwaitsDriver counts the GPUs as busy if the driver is missing while a house rule closes them.
	AwaitsDriver bool
	// DryRun only chooses. The lease then claims nothing, but for a minute later choices
	// rank its GPUs as if Need were taken.
	DryRun bool

	// TimeLimit is the longest that the caller will let the job run, or zero to leave
	// that to the house rules. [Grant.Limits] has the limit that holds.
	TimeLimit time.Duration
	// Preemptible, of the Loan, takes GPUs that no other waiter can use, until [Lease.Yield]
	// asks for them back. It implies Wait.
	placement.Loan

	// Ready, if set, is called once the request has its place in the queue, and blocks
	// until the job may start. Until then it holds nobody up. Its error is Reserve's.
	// It implies Wait. After are the IDs of the jobs that it waits for, for others to see.
	Ready func(context.Context) error
	After []string
	// Revise, if set, lets a waiter change its size: before each try, and when a job of
	// its user has ended. Need, Reserve, Exclusive and AmongSiblings are taken from it.
	Revise func(context.Context, Candidates) Request
	// Hold, unless it is empty, says why the request may not start yet. It keeps its place.
	Hold string
	// Amend is called for each token in Amendments, while the request is queued.
	Amendments <-chan struct{}
	Amend      func(Amendable)

	// Root returns the process from which the whole job will descend. By default
	// that is the caller. It is asked before each try, so it may start that process.
	Root func() (process.ID, error)
	// EndsWithin is the longest that the job may take to end, once asked to.
	EndsWithin time.Duration
	// Notify, if set, hears how the reservation is getting on. It must not block.
	Notify func(Event)
}

// validate rejects what other launchers would not accept in a record. They would skip the
// claim, and book its GPUs again.
func (r Request) validate() error {
	validSize := r.Need.Bytes >= 0 && r.Need.Fraction >= 0
	switch {
	case !ledger.IsID(r.ID):
		return &Error{Reason: fmt.Sprintf("the ID %q is not up to 32 digits and small letters", r.ID), Hint: "leave it empty, and set Name"}
	case r.Count < All:
		return &Error{Reason: fmt.Sprintf("the count of GPUs is negative: %d", r.Count)}
	case !validSize:
		return &Error{Reason: "the size is negative"}
	}
	return nil
}

// forQueue leaves out what [reservation.revise] fills in.
func (r Request) forQueue() queue.Request {
	waits := r.Wait || r.Preemptible || r.Ready != nil
	record := ledger.Record{
		ID: r.ID, Name: r.Name, Within: os.Getenv(JobVariable), Slurm: slurmjob.Step(),
		TimeLimit: r.TimeLimit, Ending: r.EndsWithin, Loan: r.Loan,
		Want: ledger.Want{Count: r.Count, Avoid: r.Avoid, Last: !waits, DryRun: r.DryRun, After: r.After, Learns: r.Revise != nil},
	}.OfCaller(r.Command)
	if len(r.Command) == 0 && !r.DryRun { // a Go program, which shows as itself
		record.CommandAt = 0
	}
	// These show while there is no driver to revise the request by.
	record.Want.Need, record.Exclusive, record.AmongSiblings = r.Need, r.Exclusive, r.AmongSiblings
	switch {
	case r.Ready != nil && r.Restarts > 0:
		record.Want.Hold = queue.BackingOff
	case r.Ready != nil:
		record.Want.Hold = queue.Following
	}
	return queue.Request{Record: record, User: os.Geteuid(), Deadline: r.Deadline, Admitted: r.Admitted}
}
