// Package status gathers what `gpurun status` shows, and draws it.
package status

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/policy"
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
	StateUnreadable bool `json:"-"`
	// PolicyWarnings are the mistakes in the house rules.
	PolicyWarnings []string `json:"-"`

	at      time.Time
	holders []holder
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
	// Rules are the house rules in force on it, in words.
	Rules []string `json:"rules"`

	source placement.GPU
}

// Known turns placement.Unknown into nil.
func Known(n int64) *int64 {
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

func nonEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// Leftovers returns what is proven to remain of all abandoned jobs.
func Leftovers(state ledger.State) (ids []cleanup.ProcessID) {
	for _, e := range state.Abandoned {
		ids = append(ids, e.Leftovers()...)
	}
	return ids
}

// Gather looks up the processes of a snapshot and of the ledger.
func Gather(snapshot placement.Snapshot, state ledger.State, rules policy.Policy) Status {
	now := time.Now()
	s := Status{
		Schema: 1, GPUs: []GPU{}, Jobs: []RunningJob{}, Queue: []QueuedJob{}, Leftovers: []Process{}, ForeignPIDs: snapshot.ForeignPIDs,
		PolicyWarnings: slices.Concat(rules.Warnings, rules.DeviceWarnings(snapshot.GPUs, now)), at: now,
	}
	claims := state.Claims(snapshot)
	places := state.Plan(snapshot, now)
	restrictions := rules.Restrictions(snapshot.GPUs, now)
	s.holders = holdersOf(snapshot, state, claims)
	for _, g := range snapshot.GPUs {
		gpu := gpuOf(snapshot, g, claims)
		gpu.Processes = processesOn(g, s.holders)
		gpu.HeldFor = heldFor(g, places)
		gpu.Rules = rulesOn(g, restrictions)
		s.GPUs = append(s.GPUs, gpu)
	}
	for _, h := range s.holders {
		if h.State == cleanup.Leftover {
			s.Leftovers = append(s.Leftovers, h.process(placement.Unknown))
		}
	}
	for _, e := range state.Jobs {
		s.Jobs = append(s.Jobs, runningJob(e, now))
	}
	for i, p := range places {
		s.Queue = append(s.Queue, queuedJob(p, i+1))
	}
	return s
}

func gpuOf(snapshot placement.Snapshot, g placement.GPU, claims []placement.Claim) GPU {
	out := GPU{
		Index: g.Index, Label: g.Label(), UUID: g.UUID, Name: g.Name, Problem: nonEmpty(string(g.Fault)),
		Total: Known(g.Total), Used: Known(g.Used), Free: Known(g.Free), Available: available(snapshot, g, claims),
		Utilization: Known(int64(g.Utilization)), Exclusive: isExclusive(g, claims), source: g,
	}
	out.Lent = slices.ContainsFunc(claims, func(c placement.Claim) bool { return lends(c) && isOn(c, g) })
	out.OnDemand = out.Available
	if out.Lent && g.Fault == "" && !isExclusive(g, withoutBorrowers(claims)) {
		out.OnDemand = Known(snapshot.AvailableAfterYield(g, claims))
	}
	if g.Listed && g.Used != placement.Unknown {
		out.Ownerless = new(cleanup.Ownerless(snapshot, g))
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

func heldFor(g placement.GPU, places []ledger.Place) *string {
	i := slices.IndexFunc(places, func(p ledger.Place) bool { return slices.Contains(p.Turn.HeldBack, g.UUID) })
	if i < 0 {
		return nil
	}
	return &places[i].ID
}

func available(snapshot placement.Snapshot, g placement.GPU, claims []placement.Claim) *int64 {
	bytes := Known(snapshot.Available(g, claims))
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
