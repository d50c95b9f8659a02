package machine

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// All is the Count for every usable candidate.
const All = -1

// CancelSignal is what `gpurun cancel` sends to the holder of a lease, or to a
// waiter. Catch it, as with signal.NotifyContext, and end the job.
const CancelSignal = ledger.CancelSignal

// NewID returns a random job ID.
func NewID() string { return ledger.NewID() }

// A Request is what a job asks of the machine. Its zero value asks for the freest
// GPU, now.
type Request struct {
	// ID names the job to other users, and must be no other live job's. It is up to 32
	// digits and small letters. If it is empty, one is made.
	ID string
	// Name shows beside the ID in `gpurun status`. It is cut to 64 characters.
	Name   string
	Filter Filter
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
	// DryRun only chooses. The lease then claims nothing.
	DryRun bool

	// TimeLimit is the longest that the caller will let the job run, or zero to leave
	// that to the house rules. [Grant.Limits] has the limit that holds.
	TimeLimit time.Duration
	// Preemptible borrows GPUs that no other waiter can use, until [Lease.Yield] asks
	// for them back. It implies Wait.
	Preemptible bool
	// Restarts is how often the job has yielded, and Borrowed how long it has run so far.
	Restarts int
	Borrowed time.Duration

	// Ready, if set, is called once the request has its place in the queue, and blocks
	// until the job may start. Until then it holds nobody up. Its error is Reserve's.
	// It implies Wait. After are the IDs of the jobs that it waits for, for others to see.
	Ready func(context.Context) error
	After []string
	// Revise, if set, lets a waiter change its size: before each try, and when a job of
	// its user has ended. Need, Reserve, Exclusive and AmongSiblings are taken from it.
	Revise func(context.Context, Candidates) Request

	// Root returns the process from which the whole job will descend. By default
	// that is the caller. It is asked before each try, so it may start that process.
	Root func() (process.ID, error)
	// EndsWithin is the longest that the job may take to end, once asked to.
	EndsWithin time.Duration
	// Notify, if set, hears how the reservation is getting on. It must not block.
	Notify func(Event)
}

// An EventKind is a step of a reservation that the user may want to be told of.
type EventKind int

// The kinds of Event.
const (
	SlowDriver    EventKind = iota + 1 // the driver has not answered for seconds; told from another goroutine
	Queued                             // the request does not fit now, and joins the queue
	Waiting                            // it sleeps at some Place; Root is not needed until the next try
	Warned                             // something is wrong, but the wait goes on
	AwaitingEnd                        // it will fit once the ending jobs InTheWay have gone, and waits Until their deadline
	AwaitingYield                      // the jobs InTheWay have been asked to leave for it
	Blocked                            // it waits for the jobs InTheWay, or for a Reason; it starts by Until, unless that is zero
)

// An Event is news of a reservation.
type Event struct {
	Kind EventKind
	// Wants and Among are what is waited for.
	Wants placement.Request
	Among Candidates
	// Place is the place in the queue, from 1. It is zero until Ready has returned.
	Place   int
	Warning Warning
	// Until and InTheWay are as the Kind says.
	Until    time.Time
	InTheWay []Job
	// Reason is the house rule that it waits for, if any.
	Reason string
}

// A Job is a running or queued job, of any user.
type Job struct {
	ID, Name    string
	User        int
	Preemptible bool
}

func jobOf(e ledger.Entry) Job {
	return Job{ID: e.ID, Name: e.Name, User: e.User, Preemptible: e.Preemptible}
}

func jobsOf(entries []ledger.Entry) (jobs []Job) {
	for _, e := range entries {
		jobs = append(jobs, jobOf(e))
	}
	return jobs
}

// check rejects what other launchers would not accept in a record. They would skip the
// claim, and book its GPUs again.
func (r Request) check() error {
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

func (r Request) waits() bool { return r.Wait || r.Preemptible || r.Ready != nil }

// sized gives a request for placement this request's size.
func (r Request) sized(p placement.Request) placement.Request {
	p.Need, p.Reserve, p.Exclusive, p.AmongSiblings = r.Need, r.Reserve, r.Exclusive, r.AmongSiblings
	return p
}

// among turns the request into one for placement.
func (r Request) among(gpus []placement.GPU, s placement.Snapshot) placement.Request {
	p := r.sized(placement.Request{Among: placement.UUIDs(gpus), Count: r.Count, Within: os.Getenv(JobVariable)})
	if r.Count != All {
		return p
	}
	// If none work together, as MIG instances do not on older drivers, "all" is one.
	all := s.Together(gpus)
	p.Count = max(1, len(all))
	if len(all) > 0 {
		p.Among = placement.UUIDs(all)
	}
	return p
}
