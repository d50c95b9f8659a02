package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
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
	if err := request.validate(); err != nil {
		return nil, err
	}
	r := &reservation{machine: m, request: request}
	launcher := queue.Launcher{
		Read: r.read, Rest: r.rest, Prepare: r.prepare, Revise: r.revise, Learn: r.learn, Tell: r.tell,
		Ready: request.Ready, Amendments: request.Amendments, Amend: r.amend,
	}
	if request.AwaitsDriver {
		launcher.Closure = r.closure
	}
	from := m.requeued[request.ID]
	delete(m.requeued, request.ID)
	result, err := queue.Acquire(ctx, &m.ledger, launcher, request.forQueue(), from)
	if err != nil {
		return nil, r.explain(result.Decision, err)
	}
	return m.lease(r.grant(result), result), nil
}

// A reservation is one call of Reserve: the launcher that package queue waits for.
type reservation struct {
	machine    *Machine
	request    Request
	seen       placement.Snapshot
	candidates Candidates
	rules      policy.Rules
	told       told
}

func (r *reservation) grant(result queue.Result) Grant {
	if r.request.DryRun {
		for i := range result.Choice.Shares {
			result.Choice.Shares[i].Reserved = 0
		}
	}
	rules := r.rules
	limits := Limits{TimeLimit: limitOf(result.Terms.TimeLimit), IdleTimeout: limitOf(rules.IdleTimeout), YieldGrace: limitOf(rules.YieldGrace)}
	if rules.Overrun.Set {
		limits.OverrunRule = rules.Overrun.Rule.String()
	}
	return Grant{
		ID: r.request.ID, Choice: result.Choice, Before: result.View.Snapshot, Among: r.candidates, Limits: limits,
		Claimed: result.Claim != nil, WithRanks: result.Terms.Record.Rank != "",
		HaveFailed: len(result.View.Health.On(placement.UUIDs(result.Choice.GPUs)...)) > 0,
		Warnings:   slices.Concat(r.machine.warnings(result.View, r.candidates), failingWarnings(result, r.candidates)),
	}
}

// explain turns an error of the queue into one of this package.
func (r *reservation) explain(d queue.Decision, err error) error {
	if _, ok := errors.AsType[queue.NoClaimError](err); ok {
		return &Error{Reason: err.Error(), Hint: "an idle GPU cannot be kept for the job without it; set GPURUN_STATE_DIR, or give --min-free and not --exclusive"}
	}
	if _, ok := errors.AsType[queue.ForbiddenError](err); ok {
		return &Error{Reason: err.Error()}
	}
	if _, ok := errors.AsType[queue.OutageError](err); ok {
		// It is neither NoDriver nor NoGPU: the machine had both when the job was queued.
		return &Error{Reason: fmt.Sprintf("gave up after a fault of %s: %v", text.Duration(queue.LongOutage), err), Hint: "run 'gpurun doctor'"}
	}
	if cause, ok := errors.AsType[*placement.Refusal](err); ok {
		return &Refusal{Cause: cause, TimedOut: errors.Is(err, queue.ErrTimedOut), Among: r.candidates, Ratings: d.Choice.Ratings, rules: d.Terms.Behind(cause)}
	}
	return err
}

func (r *reservation) prepare(wantsRoot bool) (proc.ID, error) {
	if err := checkSlurm(); err != nil {
		return proc.ID{}, err
	}
	// The driver is the slow part, so the root starts beside it. read reports an error.
	_ = r.machine.driver.Start()
	switch {
	case !wantsRoot:
		return proc.ID{}, nil
	case r.request.Root != nil:
		return r.request.Root()
	}
	self, err := proc.ReadStat(os.Getpid())
	return self.ID, err
}

func (r *reservation) read(ctx context.Context, q driver.Query) (driver.Reading, error) {
	slow := time.AfterFunc(slowDriver, func() { r.notify(Event{Kind: SlowDriver}) })
	defer slow.Stop()
	return r.machine.read(ctx, q)
}

func (r *reservation) rest(next bool) {
	if next && r.machine.slowToStart {
		_ = r.machine.driver.Start() // the next read reports an error
		return
	}
	r.machine.driver.Close()
}

func (r *reservation) revise(ctx context.Context, q queue.Request, s placement.Snapshot) (queue.Request, error) {
	q.TimeLimit = r.request.TimeLimit
	candidates, err := r.request.Filter.Apply(s.GPUs)
	if err != nil {
		return q, err
	}
	house := r.machine.rules.current(ctx, r.request.LastRules)
	r.warnOnce(house.policy.Warnings)
	r.warnOnce(house.policy.DeviceWarnings(s.GPUs, time.Now()))

	r.seen, r.candidates, r.rules = s, candidates, house.own
	q.Rules, q.RulesChanges = house.own, house.changes
	q.Candidates, q.Rank = candidates.GPUs, r.request.slurmRank(candidates, s.GPUs)
	q.Want.Need, q.Want.Reserve, q.Exclusive, q.AmongSiblings = r.request.Need, r.request.Reserve, r.request.Exclusive, r.request.AmongSiblings
	q.Want.Learns = r.request.Revise != nil
	if !queue.Dormant(q.Record) {
		q.Want.Hold = r.request.Hold
	}
	return q, nil
}

func (r *reservation) closure(ctx context.Context) string {
	return r.machine.rules.current(ctx, r.request.LastRules).own.Closure(time.Now())
}

func (r *reservation) learn(ctx context.Context) {
	hasSeenGPUs := len(r.seen.GPUs) > 0
	if r.request.Revise != nil && hasSeenGPUs { // an amendment may have taken it away
		r.request.resize(r.request.Revise(ctx, r.candidates))
	}
}
