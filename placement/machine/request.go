package machine

import (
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
	// ID names the job to other users. If it is empty, one is made.
	ID     string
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
	SlowDriver  EventKind = iota + 1 // the driver has not answered for seconds; told from another goroutine
	Queued                           // the request does not fit now, and joins the queue
	Waiting                          // it sleeps at some Place; Root is not needed until the next try
	Warned                           // something is wrong, but the wait goes on
	AwaitingEnd                      // it will fit once some Jobs that are ending have gone, and waits Until their deadline
)

// An Event is news of a reservation.
type Event struct {
	Kind EventKind
	// Wants and Among are what is waited for.
	Wants placement.Request
	Among Candidates
	// Place is the place in the queue, from 1.
	Place   int
	Warning Warning
	// Jobs are IDs.
	Jobs  []string
	Until time.Time
}

// among turns the request into one for placement.
func (r Request) among(c Candidates, s placement.Snapshot) placement.Request {
	p := placement.Request{
		Among: placement.UUIDs(c.GPUs), Count: r.Count, Need: r.Need,
		Reserve: r.Reserve, Exclusive: r.Exclusive, AmongSiblings: r.AmongSiblings, Within: os.Getenv(JobVariable),
	}
	if r.Count != All {
		return p
	}
	// If none work together, as MIG instances do not on older drivers, "all" is one.
	all := s.Together(c.GPUs)
	p.Count = max(1, len(all))
	if len(all) > 0 {
		p.Among = placement.UUIDs(all)
	}
	return p
}
