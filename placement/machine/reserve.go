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
// The house rules in /etc/gpurun/policy.toml apply.
//
// If the claims cannot be written, a request that is not exclusive gets a lease
// that claims nothing, and a warning. A request that is queued keeps its place
// through five minutes of faults in the driver, a card or the state directory.
func (m *Machine) Reserve(ctx context.Context, request Request) (*Lease, error) {
	if request.ID == "" {
		request.ID = NewID()
	}
	if err := request.check(); err != nil {
		return nil, err
	}
	r := &reservation{machine: m, request: request, arrived: time.Now(), ready: request.Ready == nil}
	attempt, err := r.acquire(ctx)
	if err != nil {
		return nil, r.explain(attempt, err)
	}
	grant := Grant{
		ID: request.ID, Choice: attempt.Choice, Before: attempt.Snapshot, Among: r.candidates, Limits: r.terms.limits,
		Claimed: attempt.Claim != nil, WithRanks: attempt.Applicant.Rank != "",
		Warnings: append(r.untold, m.warnings(attempt, r.candidates)...),
	}
	lease := &Lease{Grant: grant, machine: m, claim: attempt.Claim}
	if request.Preemptible && grant.Claimed {
		lease.lend(attempt)
	}
	return lease, nil
}

// A reservation is one call of Reserve: the ledger's driver, and its launcher.
type reservation struct {
	machine *Machine
	request Request
	arrived time.Time
	rules   houseRules
	// ready means that the request's Ready has returned, if it has one.
	ready  bool
	queued bool
	// untold are warnings that there was no Notify to hear.
	untold []Warning
	told   blockage

	// As of the latest try.
	root       process.ID
	candidates Candidates
	terms      terms
	wants      placement.Request
}

func (r *reservation) acquire(ctx context.Context) (ledger.Attempt, error) {
	m := r.machine
	job, hasRun := m.requeued[r.request.ID]
	if !hasRun {
		return m.ledger.Acquire(ctx, r, r)
	}
	delete(m.requeued, r.request.ID)
	return m.ledger.Reacquire(ctx, job, r, r)
}

// explain turns an error of the ledger into one of this package.
func (r *reservation) explain(attempt ledger.Attempt, err error) error {
	if errors.Is(err, ledger.ErrNoClaim) {
		return &Error{
			Reason: attempt.Unusable.Error(),
			Hint:   "an idle GPU cannot be kept for the job without it; set GPURUN_STATE_DIR, or give --min-free and not --exclusive",
		}
	}
	if forbidden, ok := errors.AsType[*ledger.ForbiddenError](err); ok {
		return forbidden.Cause
	}
	if outage, ok := errors.AsType[*ledger.OutageError](err); ok {
		// It is neither NoDriver nor NoGPU: the machine had both when the job was queued.
		reason := fmt.Sprintf("gave up after a fault of %s: %v", text.Duration(outage.Lasted), outage.Cause)
		return &Error{Reason: reason, Hint: "run 'gpurun doctor'"}
	}
	if cause, ok := errors.AsType[*placement.Refusal](err); ok {
		return &Refusal{
			Cause: cause, TimedOut: errors.Is(err, ledger.ErrTimedOut), Among: r.candidates, Ratings: attempt.Choice.Ratings,
			rules: r.terms.behind(cause),
		}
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
	if r.request.Wait && !r.queued {
		// A long queue is parsed meanwhile too. The ledger keeps its records.
		_, _ = r.machine.ledger.Read()
	}
	return err
}

func (r *reservation) findRoot() (process.ID, error) {
	switch {
	case r.request.DryRun || !r.ready:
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

func (r *reservation) StandBy() {
	if !r.machine.slowToStart {
		r.Close()
		return
	}
	_ = r.machine.driver.Start() // the next Read reports an error
}

func (r *reservation) Apply(ctx context.Context, s placement.Snapshot) (ledger.Applicant, error) {
	candidates, err := r.request.Filter.Apply(s.GPUs)
	if err != nil {
		return ledger.Applicant{}, err
	}
	r.candidates = candidates
	terms, err := r.termsFor(ctx, s)
	if err != nil {
		return ledger.Applicant{}, &ledger.ForbiddenError{Cause: err}
	}
	// The others in the queue go by what it asked for, and "all" must not shrink while
	// a card is lost. So only the rules change a waiter's cards.
	if !r.queued || terms.differFrom(r.terms) {
		r.wants = r.request.among(terms.gpus, s)
	}
	r.terms, r.wants = terms, r.request.sized(r.wants)

	request := r.request
	hold, holdReason := r.hold()
	return ledger.Applicant{
		ID: request.ID, Name: request.Name, Since: r.arrived, Request: r.wants,
		Slurm: slurmjob.Step(), Rank: request.slurmRank(candidates, s.GPUs),
		Waits: request.waits(), Deadline: request.Deadline, Keeper: r.root, Ending: request.EndsWithin,
		TimeLimit: terms.timeLeft(request.Borrowed), MaxGPUs: terms.maxGPUs(), PolicyChanges: r.rules.changes,
		Preemptible: request.Preemptible, Restarts: request.Restarts, Borrowed: request.Borrowed,
		Hold: hold, HoldReason: holdReason, After: request.After, DryRun: request.DryRun, Learns: request.Revise != nil,
		Links: func(uuids []string) []placement.Link {
			// Without them the choice is still good, only not the best connected.
			reading, _ := r.machine.read(ctx, driver.Query{Only: []int{}, Links: uuids})
			return reading.Links
		},
	}, nil
}

func (r *reservation) hold() (_ ledger.Hold, reason string) {
	switch {
	case !r.ready && len(r.request.After) > 0:
		return ledger.NotReady, "it was still waiting for job " + text.List(r.request.After, maxNamed)
	case !r.ready:
		return ledger.NotReady, "it was not yet ready to start"
	case r.terms.setAside:
		return ledger.SetAside, "cannot have " + r.wants.String() + " yet"
	}
	return "", ""
}

func (r *reservation) Ready(ctx context.Context) error {
	err := r.request.Ready(ctx)
	r.ready = err == nil
	return err
}

func (r *reservation) Learn(ctx context.Context) {
	if r.request.Revise == nil {
		return
	}
	to, request := r.request.Revise(ctx, r.candidates), &r.request
	request.Need, request.Reserve, request.Exclusive, request.AmongSiblings = to.Need, to.Reserve, to.Exclusive, to.AmongSiblings
}
