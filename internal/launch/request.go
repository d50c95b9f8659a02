package launch

import (
	"time"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/placement/machine"
)

// defaultNeed is what a job with no size must find free.
const defaultNeed = text.GiB

// NoTimeout is the WaitTimeout of a launch that waits for as long as it takes.
const NoTimeout time.Duration = -1

// A Request is a launch as the user asked for it.
type Request struct {
	report.Job
	// Command is empty for a launch that only chooses. Path is its program.
	Command []string
	Path    string
	Report  report.File

	GPUs
	Terms

	// pause is how long a borrower that has yielded backs off.
	pause time.Duration
}

// GPUs says which GPUs a launch wants, and how long it waits for them.
type GPUs struct {
	machine.Filter
	Count int // or machine.All
	// Size is reserved on each. It is nil if none was given.
	Size *placement.Size
	// LearnSize takes the size from the history.
	LearnSize   bool
	Exclusive   bool
	Wait        bool
	WaitTimeout time.Duration
	Naming      machine.Naming
	AllowCPU    bool
}

// Terms say how a job runs and ends.
type Terms struct {
	Grace, TimeLimit, VerifyTimeout, WarmUp time.Duration
	IdleTimeout                             time.Duration
	MaxMemory                               placement.Size
	WaitChildren, NoPrealloc, NoForceQuit   bool
	Keep                                    []string
}

// wantsIdle reports whether the job gets its GPUs to itself. With no size, a
// waiter could not tell when a shared card has room.
func (g GPUs) wantsIdle() bool {
	impliedByWait := g.Wait && g.Size == nil
	return g.Exclusive || impliedByWait
}

// reservation is what to ask of the machine.
func (r Request) reservation() machine.Request {
	m := machine.Request{
		ID: r.ID, Name: r.Name, TimeLimit: r.TimeLimit,
		Filter: r.Filter, Count: r.Count, Need: placement.Size{Bytes: defaultNeed},
		Exclusive: r.wantsIdle(), AmongSiblings: r.wantsIdle() && !r.Exclusive,
		Wait: r.Wait, DryRun: len(r.Command) == 0,
		// One timeout is for killed processes to die, and one for their memory.
		EndsWithin: r.Grace + 2*r.VerifyTimeout,
	}
	if r.Size != nil {
		m.Need = *r.Size
		m.Reserve = m.Need != placement.Size{}
	}
	if r.Wait && r.WaitTimeout != NoTimeout {
		m.Deadline = r.Queued.Add(r.WaitTimeout)
	}
	return r.borrowing(m)
}
