package machine

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/policy"
)

// houseRules are the last rules that could be read, for waiters and running borrowers alike.
type houseRules struct {
	mu      sync.Mutex
	watcher *policy.Watcher
	latest  edition
}

// An edition is the house rules as they were at one moment.
type edition struct {
	policy policy.Policy
	// own are those that apply to the caller.
	own policy.Rules
	// changes counts the editions.
	changes int
}

// current reads the file again if it has changed. inherited is as Request.LastRules.
func (h *houseRules) current(ctx context.Context, inherited []byte) edition {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watcher == nil {
		h.watcher = policy.Watch(ctx)
		h.watcher.Inherit(ctx, inherited)
	} else if !h.watcher.Refresh(ctx) {
		return h.latest
	}
	p := h.watcher.Policy
	h.latest = edition{policy: p, own: p.For(os.Geteuid()), changes: h.latest.changes + 1}
	return h.latest
}

// Limits are those that a job starts with. A later change of the house rules leaves
// them as they are.
type Limits struct {
	// TimeLimit is for all of the job's runs together.
	TimeLimit Limit
	// IdleTimeout is how long the job may do no work before [Lease.OfferIdle] is due.
	IdleTimeout Limit
	// YieldGrace is the longest that a borrower may take to save.
	YieldGrace Limit
	// OverrunRule, unless it is empty, names the rule by which the job is to be ended once
	// it grows into what another has reserved; see [placement.Snapshot.Shortfall].
	OverrunRule string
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
