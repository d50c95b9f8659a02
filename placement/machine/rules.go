package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/placement"
)

// Limits are those that a job starts with. A later change of the house rules leaves
// them as they are.
type Limits struct {
	// TimeLimit is for all of the job's runs together.
	TimeLimit Limit
	// IdleTimeout is how long the job may do no work before [Lease.OfferIdle] is due.
	IdleTimeout Limit
	// YieldGrace is the longest that a borrower may take to save.
	YieldGrace Limit
}

// A Limit is a length of time, or zero for no limit.
type Limit struct {
	Value time.Duration
	// Rule names the setting and its file, if that is where the limit comes from.
	Rule string
}

func limitOf(l policy.Limit[time.Duration]) Limit {
	if !l.Set {
		return Limit{}
	}
	// A yield_grace of zero is a limit too.
	limit := Limit{Value: max(time.Nanosecond, l.Value)}
	if l.Rule != (policy.Rule{}) {
		limit.Rule = l.Rule.String()
	}
	return limit
}

// houseRules are the policy file, as it applies to the caller.
type houseRules struct {
	file    *policy.Watcher
	own     policy.Rules
	changes int
}

func (h *houseRules) refresh(ctx context.Context) {
	switch {
	case h.file == nil:
		h.file = policy.Watch(ctx)
	case h.file.Refresh(ctx):
		h.changes++
	default:
		return
	}
	h.own = h.file.Policy.For(os.Geteuid())
}

// terms are what the house rules make of a request.
type terms struct {
	limits Limits
	share  policy.Limit[int]
	// gpus are the candidates that the job may have, and barred the others.
	gpus   []placement.GPU
	barred []policy.Restriction
	// setAside means that it needs GPUs which are barred until a deadline. They are
	// then among gpus.
	setAside bool
}

// termsFor fails if the rules can never allow the request.
func (r *reservation) termsFor(ctx context.Context, s placement.Snapshot) (terms, error) {
	r.rules.refresh(ctx)
	file, own, now := r.rules.file.Policy, r.rules.own, time.Now()
	r.warnOnce(file.Warnings)
	r.warnOnce(file.DeviceWarnings(s.GPUs, now))

	timeLimit, err := own.TimeLimit(r.request.TimeLimit)
	if err != nil {
		return terms{}, &Error{Reason: err.Error()}
	}
	// Nobody would keep a limit on what is done with a choice.
	if r.request.DryRun {
		timeLimit = policy.Limit[time.Duration]{}
	}
	t := terms{
		limits: Limits{TimeLimit: limitOf(timeLimit), IdleTimeout: limitOf(own.IdleTimeout), YieldGrace: limitOf(own.YieldGrace)},
		gpus:   r.candidates.GPUs,
	}
	if !r.request.Preemptible {
		t.share = own.MaxGPUs
	}
	_, barred := own.Allowed(s.GPUs, timeLimit.Value, now)
	t.barred = slices.DeleteFunc(barred, func(x policy.Restriction) bool { return !contains(t.gpus, x.GPU) })
	if len(t.barred) == 0 {
		return t, nil
	}
	// The job that launched this one keeps the cards that it started on.
	parents := r.machine.parentGPUs()
	t.barred = slices.DeleteFunc(t.barred, func(x policy.Restriction) bool { return slices.Contains(parents, x.GPU.UUID) })
	return t.narrow(r.request, s)
}

// parentGPUs returns the UUIDs of the caller's own job that it runs inside, if any.
func (m *Machine) parentGPUs() []string {
	within := os.Getenv(JobVariable)
	if within == "" {
		return nil
	}
	state, _ := m.ledger.Read()
	for _, job := range state.Jobs {
		if job.ID == within && job.User == os.Geteuid() {
			return job.UUIDs()
		}
	}
	return nil
}

// narrow takes the barred GPUs from the candidates.
func (t terms) narrow(request Request, s placement.Snapshot) (terms, error) {
	without := func(bars func(policy.Restriction) bool) []placement.GPU {
		return keep(t.gpus, func(g placement.GPU) bool {
			return !slices.ContainsFunc(t.barred, func(x policy.Restriction) bool { return x.GPU.Label() == g.Label() && bars(x) })
		})
	}
	now := without(func(policy.Restriction) bool { return true })
	later := without(func(x policy.Restriction) bool { return x.Until.IsZero() })
	switch {
	case request.couldFit(now, s):
		t.gpus = now
	case request.couldFit(later, s):
		t.gpus, t.setAside = later, true
	case len(now) > 0 && slices.ContainsFunc(now, isBroken): // that may pass
		t.gpus = now
	case len(now) > 0 && !request.couldFit(t.gpus, s): // placement says why
		t.gpus = now
	default:
		return t, &Error{Reason: fmt.Sprintf("the job may never have %s%s", request.among(t.gpus, s), t.barredNote())}
	}
	return t, nil
}

// couldFit reports whether waiting for other jobs would get the request some of gpus.
func (r Request) couldFit(gpus []placement.GPU, s placement.Snapshot) bool {
	if len(gpus) == 0 {
		return false
	}
	_, err := placement.Choose(s, nil, r.among(gpus, s))
	refusal, refused := errors.AsType[*placement.Refusal](err)
	return !refused || !refusal.Never
}

// differFrom reports whether other cards are barred.
func (t terms) differFrom(before terms) bool {
	sameGPU := func(a, b policy.Restriction) bool { return a.GPU.Label() == b.GPU.Label() }
	return t.setAside != before.setAside || !slices.EqualFunc(t.barred, before.barred, sameGPU)
}

func (t terms) maxGPUs() *int {
	if !t.share.Set {
		return nil
	}
	return &t.share.Value
}

// timeLeft is the limit of the next run, or zero for none.
func (t terms) timeLeft(used time.Duration) time.Duration {
	limit := t.limits.TimeLimit.Value
	if limit == 0 {
		return 0
	}
	return max(time.Millisecond, limit-used)
}

// behind names the rules that had a part in a refusal. It follows a sentence.
func (t terms) behind(refusal *placement.Refusal) string {
	if refusal.OverShare {
		return " (" + t.share.Rule.String() + ")"
	}
	return t.barredNote()
}

// barredNote returns "; GPUs 6,7 are set aside for ana (RULE in FILE)", for each rule.
func (t terms) barredNote() string {
	var reasons []string
	gpus := map[string][]placement.GPU{}
	for _, x := range t.barred {
		reason := fmt.Sprintf("%s (%s)", x.Text, x.Rule)
		if gpus[reason] == nil {
			reasons = append(reasons, reason)
		}
		gpus[reason] = append(gpus[reason], x.GPU)
	}
	var note strings.Builder
	for _, reason := range reasons[:min(len(reasons), maxNamed)] {
		verb := "is"
		if len(gpus[reason]) > 1 {
			verb = "are"
		}
		fmt.Fprintf(&note, "; %s %s %s", placement.Describe(gpus[reason]...), verb, reason)
	}
	return note.String()
}
