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
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// slowDriver is how long the driver may take before that is told.
const slowDriver = 5 * time.Second

// Reserve chooses GPUs and claims them. The error is a *Refusal if the request
// does not fit, and an *Error if the machine or the request is at fault.
//
// If the claims cannot be written, a request that is not exclusive gets a lease
// that claims nothing, and a warning.
func (m *Machine) Reserve(ctx context.Context, request Request) (*Lease, error) {
	if request.ID == "" {
		request.ID = NewID()
	}
	r := &reservation{machine: m, request: request, arrived: time.Now()}
	attempt, err := m.ledger.Acquire(ctx, r, r)
	if errors.Is(err, ledger.ErrNoClaim) {
		return nil, &Error{
			Reason: attempt.Unusable.Error(),
			Hint:   "an idle GPU cannot be kept for the job without it; set GPURUN_STATE_DIR, or give --min-free and not --exclusive",
		}
	}
	if cause, refused := errors.AsType[*placement.Refusal](err); refused {
		return nil, &Refusal{Cause: cause, TimedOut: errors.Is(err, ledger.ErrTimedOut), Among: r.candidates, Ratings: attempt.Choice.Ratings}
	}
	if err != nil {
		return nil, err
	}
	grant := Grant{
		ID: request.ID, Choice: attempt.Choice, Before: attempt.Snapshot, Among: r.candidates,
		Claimed: attempt.Claim != nil, Warnings: m.warnings(attempt, r.candidates),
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
	var err error
	r.candidates, err = r.request.Apply(s.GPUs)
	if err != nil {
		return ledger.Applicant{}, err
	}
	return ledger.Applicant{
		ID: r.request.ID, Since: r.arrived, Request: r.request.among(r.candidates), Slurm: slurmjob.Step(),
		Waits: r.request.Wait, Deadline: r.request.Deadline, Keeper: r.root, Ending: r.request.EndsWithin,
		Links: func(uuids []string) []placement.Link {
			// Without them the choice is still good, only not the best connected.
			reading, _ := r.machine.read(ctx, driver.Query{Only: []int{}, Links: uuids})
			return reading.Links
		},
	}, nil
}

func (r *reservation) Queued(a ledger.Attempt) {
	if a.Unusable != nil {
		text := fmt.Sprintf("%v; waiting without a place in the queue", a.Unusable)
		r.notify(Event{Kind: Warned, Warning: Warning{Kind: "state", Text: text}})
	}
	r.notify(Event{Kind: Queued, Wants: a.Applicant.Request, Among: r.candidates, Place: a.Place})
}

func (r *reservation) Waiting(place int) {
	r.notify(Event{Kind: Waiting, Wants: r.request.among(r.candidates), Among: r.candidates, Place: place})
}

func (r *reservation) notify(e Event) {
	if r.request.Notify != nil {
		r.request.Notify(e)
	}
}
