package queue

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/devices"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/placement"
)

// bar finds the rules that keep the job off its candidates if it starts now. One that is still
// to come does so unless the job ends in time, or is a borrower, which yields then.
func (t *Terms) bar(v View, r Request) {
	own := &t.Record
	for _, x := range t.barsOn(r.Candidates, v, r.Rules, r.User) {
		isToCome, lastStart := x.From.After(v.Now), x.From.Add(-own.TimeLimit)
		switch {
		case isToCome && own.Preemptible:
		case isToCome && own.TimeLimit > 0 && !v.Now.After(lastStart):
			if own.Want.LastStart.IsZero() || lastStart.Before(own.Want.LastStart) {
				own.Want.LastStart = lastStart
			}
		default:
			t.barred, t.draining = append(t.barred, x), t.draining || isToCome
		}
	}
}

// barsOn leaves out the GPUs of the job that launched this one, which keeps those that it
// started on.
func (t Terms) barsOn(gpus []placement.GPU, v View, rules policy.Rules, user int) []policy.Restriction {
	var parents []string
	for _, job := range v.Jobs {
		if job.ID == t.Record.Within && job.User == user {
			parents = job.UUIDs()
		}
	}
	return lists.Filter(rules.Bars(v.Snapshot.GPUs, t.TimeLimit.Value, v.Now), func(x policy.Restriction) bool {
		return devices.Contains(gpus, x.GPU) && !slices.Contains(parents, x.GPU.UUID)
	})
}

// RuleToYieldTo names a rule whose `from` has come for the GPUs of a running borrower, or
// returns "". A rule with no `from` leaves running jobs alone.
func (r Result) RuleToYieldTo(rules policy.Rules, user int, now time.Time) string {
	r.View.Now = now
	for _, x := range r.Terms.barsOn(r.Choice.GPUs, r.View, rules, user) {
		if !x.From.IsZero() && !x.From.After(now) {
			return fmt.Sprintf("%s is %s (%s)", placement.Describe(x.GPU), x.Text, x.Rule)
		}
	}
	return ""
}
