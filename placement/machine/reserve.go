package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// slowDriver is how long the driver may take before that is told.
const slowDriver = 5 * time.Second

// Reserve chooses GPUs and claims them. The error is a *Refusal if the request
// does not fit, and an *Error if the machine or the request is at fault.
//
// From the call on, `gpurun cancel` may send the caller [CancelSignal].
//
// If the claims cannot be written, a request that is not exclusive gets a lease
// that claims nothing, and a warning. A request that is queued keeps its place
// through five minutes of faults in the driver, a card or the state directory.
func (m *Machine) Reserve(ctx context.Context, request Request) (*Lease, error) {
	if request.ID == "" {
		request.ID = NewID()
	}
	r := &reservation{machine: m, request: request, arrived: time.Now()}
	attempt, err := m.ledger.Acquire(ctx, r, r)
	if err != nil {
		return nil, r.explain(attempt, err)
	}
	grant := Grant{
		ID: request.ID, Choice: attempt.Choice, Before: attempt.Snapshot, Among: r.candidates,
		Claimed: attempt.Claim != nil, WithRanks: attempt.Applicant.Rank != "", Warnings: m.warnings(attempt, r.candidates),
	}
	return &Lease{Grant: grant, machine: m, claim: attempt.Claim}, nil
}

// A reservation is one call of Reserve: the ledger's driver, and its launcher.
type reservation struct {
	machine *Machine
	request Request
	arrived time.Time

	// As of the latest try.
	root       process.ID
	candidates Candidates
	wants      placement.Request
	queued     bool
}

// explain turns an error of the ledger into one of this package.
func (r *reservation) explain(attempt ledger.Attempt, err error) error {
	if errors.Is(err, ledger.ErrNoClaim) {
		return &Error{
			Reason: attempt.Unusable.Error(),
			Hint:   "an idle GPU cannot be kept for the job without it; set GPURUN_STATE_DIR, or give --min-free and not --exclusive",
		}
	}
	if outage, ok := errors.AsType[*ledger.OutageError](err); ok {
		// It is neither NoDriver nor NoGPU: the machine had both when the job was queued.
		reason := fmt.Sprintf("gave up after a fault of %s: %v", text.Duration(outage.Lasted), outage.Cause)
		return &Error{Reason: reason, Hint: "run 'gpurun doctor'"}
	}
	if cause, ok := errors.AsType[*placement.Refusal](err); ok {
		return &Refusal{Cause: cause, TimedOut: errors.Is(err, ledger.ErrTimedOut), Among: r.candidates, Ratings: attempt.Choice.Ratings}
	}
	return err
}

func (r *reservation) Prepare() error {
	if err := checkSlurm(); err != nil {
		return err
	}
	// The driver is the slow part, so the root starts beside it. Read reports an error.
	_ = r.machine.driver.Start()
	var err error
	r.root, err = r.findRoot()
	return err
}

func (r *reservation) findRoot() (process.ID, error) {
	switch {
	case r.request.DryRun:
		return process.ID{}, nil
	case r.request.Root != nil:
		return r.request.Root()
	}
	self, err := proc.ReadStat(os.Getpid())
	return self.ID, err
}

func (r *reservation) Read(ctx context.Context, only []int) (ledger.Reading, error) {
	slow := time.AfterFunc(slowDriver, func() { r.notify(Event{Kind: SlowDriver}) })
	defer slow.Stop()
	reading, err := r.machine.read(ctx, driver.Query{Only: only})
	return ledger.Reading{Snapshot: reading.Snapshot, Finished: reading.Finished}, err
}

func (r *reservation) Close() { r.machine.driver.Close() }

func (r *reservation) Apply(ctx context.Context, s placement.Snapshot) (ledger.Applicant, error) {
	candidates, err := r.request.Filter.Apply(s.GPUs)
	if err != nil {
		return ledger.Applicant{}, err
	}
	r.candidates = candidates
	// The others in the queue go by what it asked for, and "all" must not shrink while
	// a card is lost.
	if !r.queued {
		r.wants = r.request.among(candidates, s)
	}
	return ledger.Applicant{
		ID: r.request.ID, Since: r.arrived, Request: r.wants, Slurm: slurmjob.Step(), Rank: r.request.slurmRank(candidates, s.GPUs),
		Waits: r.request.Wait, Deadline: r.request.Deadline, Keeper: r.root, Ending: r.request.EndsWithin,
		Links: func(uuids []string) []placement.Link {
			// Without them the choice is still good, only not the best connected.
			reading, _ := r.machine.read(ctx, driver.Query{Only: []int{}, Links: uuids})
			return reading.Links
		},
	}, nil
}

func (r *reservation) AwaitingEnd(endings ledger.Endings) {
	r.notify(Event{Kind: AwaitingEnd, Wants: r.wants, Among: r.candidates, Jobs: endings.IDs, Until: endings.Deadline})
}

func (r *reservation) Outage(cause error, patience time.Duration) {
	warning := fmt.Sprintf("%v; keeping the place in the queue for up to %s", cause, text.Duration(patience.Round(time.Second)))
	r.notify(Event{Kind: Warned, Warning: Warning{Kind: "outage", Text: warning}})
}

func (r *reservation) Queued(a ledger.Attempt) {
	r.queued = true
	if a.Unusable != nil {
		warning := fmt.Sprintf("%v; waiting without a place in the queue", a.Unusable)
		r.notify(Event{Kind: Warned, Warning: Warning{Kind: "state", Text: warning}})
	}
	r.notify(Event{Kind: Queued, Wants: r.wants, Among: r.candidates, Place: a.Place})
}

func (r *reservation) Waiting(place int) {
	r.notify(Event{Kind: Waiting, Wants: r.wants, Among: r.candidates, Place: place})
}

func (r *reservation) notify(e Event) {
	if r.request.Notify != nil {
		r.request.Notify(e)
	}
}
