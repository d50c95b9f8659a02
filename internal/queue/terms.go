package queue

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// maxNamed is how many jobs or rules a message names.
const maxNamed = 3

// Terms are what the house rules make of a request.
type Terms struct {
	// Record is the waiter as others should see it.
	Record ledger.Record
	// TimeLimit is for all of the job's runs together.
	TimeLimit policy.Limit[time.Duration]

	quota policy.Rule
	// barred are the candidates that the job may not have now. draining means that a time
	// limit, or a shorter one, could change that.
	barred   []policy.Restriction
	draining bool
	// hold is the one that the rules call for, and forbidden why they would refuse the
	// request if it were new.
	hold      string
	forbidden *placement.Refusal
	// reopened is when the rules, or its user's limits, last ceased to hold it.
	reopened time.Time
	// closure is the rule that it was queued under with no driver to ask, until it has seen the GPUs.
	closure string
}

// termsFor fails only for a new request that the rules can never allow. One that was rightly
// queued is held instead. before are its last terms.
func termsFor(v View, r Request, before Terms) (Terms, error) {
	was := before.Record
	t := Terms{Record: r.Record, quota: r.Rules.MaxGPUs.Rule, reopened: before.reopened}
	t.limit(r)
	t.bar(v, r)
	gpus := t.narrow(r, v.Snapshot)
	isNew := was.ID == "" && !r.Admitted
	if isNew && t.forbidden != nil {
		return before, ForbiddenError{errors.New(t.forbidden.Reason + t.Behind(t.forbidden))}
	}

	want, wants := &t.Record.Want, r.among(v.usable(r, gpus), v.Snapshot)
	want.Among, want.Count, want.PollGroup = wants.Among, wants.Count, pollGroup(v.Snapshot, r.Scope)
	// "All" must not shrink while a card is lost, so only the rules change a waiter's cards.
	sameGPU := func(a, b policy.Restriction) bool { return a.GPU.Label() == b.GPU.Label() }
	sameRules := (t.hold == SetAside) == (before.hold == SetAside) && slices.EqualFunc(t.barred, before.barred, sameGPU)
	if was.ID != "" && before.closure == "" && sameRules {
		want.Among, want.Count, want.PollGroup = was.Want.Among, was.Want.Count, was.Want.PollGroup
	}
	if !isNew { // else placement refuses it
		t.checkQuota()
	}

	want.Hold = cmp.Or(want.Hold, t.hold)
	if want.Hold == "" && was.Want.Hold == OutOfProcesses && v.Fault != nil {
		want.Hold = OutOfProcesses
	}
	if want.Hold == "" && isKeptOut(was) {
		t.reopened = v.Now
	}
	return t, nil
}

// forbid keeps the first cause.
func (t *Terms) forbid(hold string, why placement.Refusal) {
	if t.forbidden == nil {
		t.hold, t.forbidden = hold, &why
	}
}

// limit applies the user's limits to the record.
func (t *Terms) limit(r Request) {
	limit, err := r.Rules.TimeLimit(r.TimeLimit)
	if err != nil {
		t.forbid(OverTime, placement.Refusal{Reason: err.Error()})
		limit.Value = r.TimeLimit
	}
	own := &t.Record
	own.Keeper, own.TimeLimit = proc.ID{}, 0
	if limit.Value > 0 && !r.Want.DryRun { // nobody would keep a limit on what is done with a choice
		t.TimeLimit, own.TimeLimit = limit, max(time.Millisecond, limit.Value-r.Borrowed)
	}
	if r.Preemptible {
		own.Ending += r.Rules.YieldGrace.Value
	} else if r.Rules.MaxGPUs.Set {
		own.Want.MaxGPUs = new(r.Rules.MaxGPUs.Value)
	}
}

func (t *Terms) checkQuota() {
	quota, count := t.Record.Want.MaxGPUs, max(1, t.Record.Want.Count)
	if quota != nil && count > *quota {
		reason := fmt.Sprintf("the job needs %s, and you may have %d at once", text.Count(count, "GPU", "GPUs"), *quota)
		t.forbid(OverShare, placement.Refusal{Reason: reason, OverQuota: true})
	}
}

// narrow takes the barred GPUs from the candidates. If the job needs some that are closed, or
// barred only until a deadline, it keeps those, and is held.
func (t *Terms) narrow(r Request, s placement.Snapshot) []placement.GPU {
	without := func(bars func(policy.Restriction) bool) []placement.GPU {
		return lists.Filter(r.Candidates, func(g placement.GPU) bool {
			return !slices.ContainsFunc(t.barred, func(x policy.Restriction) bool { return x.GPU.Label() == g.Label() && bars(x) })
		})
	}
	now := without(func(policy.Restriction) bool { return true })
	later := without(func(x policy.Restriction) bool { return x.Until.IsZero() && !x.Closes() })
	switch {
	case len(t.barred) == 0, r.couldFit(now, s):
	case r.couldFit(later, s):
		t.hold = cmp.Or(t.hold, SetAside)
		return later
	case slices.ContainsFunc(now, placement.GPU.Broken): // that may pass
	case len(now) > 0 && !r.couldFit(r.Candidates, s): // placement says why
	default:
		t.forbid(SetAside, placement.Refusal{Reason: "the job may never have " + r.among(r.Candidates, s).String()})
		return r.Candidates
	}
	return now
}

// couldFit reports whether waiting for other jobs would get the request some of gpus.
func (r Request) couldFit(gpus []placement.GPU, s placement.Snapshot) bool {
	_, err := placement.Choose(s, nil, r.among(gpus, s))
	fitsInTime := err == nil || mayFitLater(err)
	return len(gpus) > 0 && fitsInTime
}

// among turns the request into one for placement.
func (r Request) among(gpus []placement.GPU, s placement.Snapshot) placement.Request {
	p := r.Request()
	p.Among = placement.UUIDs(gpus)
	if p.Count != All {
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

// pollGroup is the same for waiters that would give each other the same answers: they
// see the same GPUs, and recognise the same jobs' processes. One that recognises fewer
// counts their memory twice, as used and as reserved.
func pollGroup(s placement.Snapshot, recognises proc.Scope) string {
	if s.ForeignPIDs { // it recognises none, whichever container it is in
		recognises = proc.Scope{}
	}
	hash := fnv.New32a()
	_, _ = fmt.Fprint(hash, ledger.Version, placement.UUIDs(s.GPUs), recognises.Namespace)
	return fmt.Sprintf("%08x", hash.Sum32())
}

// Behind names the rules that had a part in a refusal. It follows a sentence.
func (t Terms) Behind(refusal *placement.Refusal) string {
	if refusal.OverQuota {
		return " (" + t.quota.String() + ")"
	}
	if t.closure != "" {
		return "; " + t.closure
	}
	if t.hold == OverTime { // its reason names the rule
		return ""
	}
	return t.barredNote()
}

// barredNote returns "; GPUs 6,7 are set aside for ana (RULE in FILE)", for each rule.
func (t Terms) barredNote() string {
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
	if t.draining {
		note.WriteString("; before then, a job needs a --time-limit that ends in time, or --preemptible")
	}
	return note.String()
}
