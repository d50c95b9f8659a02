// Package status gathers what `gpurun status` shows, and draws it.
package status

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/health"
	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// Status is a machine's GPUs, jobs and queue. Unknown figures are nil.
type Status struct {
	Schema int          `json:"schema"`
	GPUs   []GPU        `json:"gpus"`
	Jobs   []RunningJob `json:"jobs"`
	Queue  []QueuedJob  `json:"queue"`
	// Leftovers are all of them, including those that are on no GPU.
	Leftovers []Process `json:"leftovers"`
	// ForeignPIDs means that the driver's PIDs are another namespace's.
	ForeignPIDs bool `json:"foreign_pids"`

	// StateUnreadable means that there may be jobs and a queue, though none is listed.
	StateUnreadable bool `json:"state_unreadable"`
	// PolicyWarnings are the mistakes in the house rules.
	PolicyWarnings []string `json:"-"`

	policyBroken bool
	at           time.Time
	holders      []holder
}

// A GPU is a card or a MIG instance.
type GPU struct {
	Index       int       `json:"index"`
	Label       string    `json:"label"`
	UUID        string    `json:"uuid"`
	Name        string    `json:"name"`
	Problem     *string   `json:"problem"`
	Total       *int64    `json:"total_bytes"`
	Used        *int64    `json:"used_bytes"`
	Free        *int64    `json:"free_bytes"`
	Available   *int64    `json:"available_bytes"`
	Ownerless   *int64    `json:"ownerless_bytes"`
	Utilization *int64    `json:"utilization_percent"`
	Exclusive   bool      `json:"exclusive"`
	Processes   []Process `json:"processes"`

	// Lent means that a borrower on it would yield. OnDemand is Available once all have.
	Lent     bool   `json:"lent"`
	OnDemand *int64 `json:"available_on_demand_bytes"`
	// HeldFor is the queued job for which later ones are kept off it.
	HeldFor *string `json:"held_for"`
	// Failing means that it has a mark which binds the caller.
	Failing bool `json:"failing"`
	// Rules are the house rules in force on it, in words.
	Rules []string `json:"rules"`

	source placement.GPU
	marks  health.Reports
}

// ifKnown turns placement.Unknown into nil.
func ifKnown(n int64) *int64 {
	if n == placement.Unknown {
		return nil
	}
	return &n
}

func valueOf(n *int64) int64 {
	if n == nil {
		return 0
	}
	return *n
}

// gather looks up the processes of a snapshot and of the ledger.
func gather(snapshot placement.Snapshot, state ledger.State, rules policy.Policy) Status {
	view := queue.Look(state, snapshot)
	now := view.Now
	s := Status{
		Schema: 1, GPUs: []GPU{}, Jobs: []RunningJob{}, Queue: []QueuedJob{}, Leftovers: []Process{}, ForeignPIDs: snapshot.ForeignPIDs,
		PolicyWarnings: rules.Mistakes(snapshot.GPUs, now), policyBroken: rules.Broken(), at: now,
	}
	claims := view.Claims()
	places := view.Plan()
	restrictions := rules.Restrictions(snapshot.GPUs, now)
	s.holders = holdersOf(snapshot, state, claims)
	for _, g := range snapshot.GPUs {
		gpu := gpuOf(snapshot, g, claims)
		gpu.Processes = processesOn(g, s.holders)
		gpu.setMarks(state.Health)
		gpu.HeldFor = heldFor(g, places)
		gpu.Rules = rulesOn(g, restrictions)
		s.GPUs = append(s.GPUs, gpu)
	}
	for _, h := range s.holders {
		if h.State == holding.Leftover {
			s.Leftovers = append(s.Leftovers, h.process(placement.Unknown))
		}
	}
	for _, e := range state.Jobs {
		s.Jobs = append(s.Jobs, runningJob(e, now))
	}
	for i, p := range places {
		s.Queue = append(s.Queue, queuedJob(p, i+1))
	}
	for _, e := range state.Asides {
		s.addAside(e)
	}
	return s
}

func gpuOf(snapshot placement.Snapshot, g placement.GPU, claims []placement.Claim) GPU {
	out := GPU{
		Index: g.Index, Label: g.Label(), UUID: g.UUID, Name: g.Name, Problem: text.OrNull(string(g.Fault)),
		Total: ifKnown(g.Total), Used: ifKnown(g.Used), Free: ifKnown(g.Free), Available: available(snapshot, g, claims),
		Utilization: ifKnown(int64(g.Utilization)), Exclusive: isExclusive(g, claims), source: g,
	}
	out.Lent = slices.ContainsFunc(claims, func(c placement.Claim) bool { return lends(c) && isOn(c, g) })
	out.OnDemand = out.Available
	if out.Lent && g.Fault == "" && !isExclusive(g, withoutBorrowers(claims)) {
		out.OnDemand = ifKnown(snapshot.AvailableAfterYield(g, claims))
	}
	if g.Listed && g.Used != placement.Unknown {
		out.Ownerless = new(holding.Ownerless(snapshot, g))
	}
	return out
}

// lends is false of a borrower whose gpurun is suspended or dead.
func lends(c placement.Claim) bool { return c.Preemptible && !c.Abandoned }

// withoutBorrowers also leaves out nested jobs, which go or stay with their parents.
func withoutBorrowers(claims []placement.Claim) []placement.Claim {
	return without(claims, func(c placement.Claim) bool {
		nested := slices.ContainsFunc(claims, func(parent placement.Claim) bool { return parent.ID == c.Within })
		return lends(c) || nested
	})
}

func heldFor(g placement.GPU, places []queue.Place) *string {
	first, _ := lists.Find(places, func(p queue.Place) bool { return slices.Contains(p.Turn.HeldBack, g.UUID) })
	return text.OrNull(first.ID)
}

func available(snapshot placement.Snapshot, g placement.GPU, claims []placement.Claim) *int64 {
	bytes := ifKnown(snapshot.Available(g, claims))
	closed := isExclusive(g, claims) || g.Fault != ""
	if closed && bytes != nil {
		*bytes = 0
	}
	return bytes
}

func isExclusive(g placement.GPU, claims []placement.Claim) bool {
	return slices.ContainsFunc(claims, func(c placement.Claim) bool { return c.Exclusive && !c.Abandoned && isOn(c, g) })
}

func isOn(c placement.Claim, g placement.GPU) bool {
	return slices.ContainsFunc(c.Shares, func(s placement.Share) bool { return s.UUID == g.UUID })
}

func rulesOn(g placement.GPU, restrictions []policy.Restriction) []string {
	rules := []string{}
	for _, r := range restrictions {
		if r.GPU.Label() == g.Label() && !slices.Contains(rules, r.Text) {
			rules = append(rules, r.Text)
		}
	}
	return rules
}

// Mine returns the status with only one user's processes and jobs. The figures of
// the GPUs stay the whole machine's.
func (s Status) Mine(uid int) Status {
	othersProcess := func(p Process) bool { return p.uid != uid }
	s.GPUs = slices.Clone(s.GPUs)
	for i, g := range s.GPUs {
		s.GPUs[i].Processes = without(g.Processes, othersProcess)
	}
	s.Leftovers = without(s.Leftovers, othersProcess)
	s.holders = without(s.holders, func(h holder) bool { return h.owner() != uid })
	s.Jobs = without(s.Jobs, func(j RunningJob) bool { return j.uid != uid })
	s.Queue = without(s.Queue, func(j QueuedJob) bool { return j.uid != uid })
	return s
}

// without keeps an empty list from becoming nil, which JSON would write as null.
func without[T any](list []T, unwanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), unwanted)
}
