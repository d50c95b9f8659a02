package ledger

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// version is the format of records and notes. A later one may add fields, but
// not change these.
const version = 1

// schedulerVersion counts the changes to the rules of the queue. The first release
// wrote none.
const schedulerVersion = 2

// The kinds of entry. KEY is random and never used twice, so that removing a
// name which was seen dead cannot remove a live record.
const (
	claimPrefix    = "claim."    // claim.KEY: a running job
	notePrefix     = "note."     // note.KEY: what has changed about a job since its record
	turnPrefix     = "turn."     // turn.N: a second link to the claim that was N-th
	endedPrefix    = "ended."    // ended.KEY: a claim whose memory may not be back yet
	waitPrefix     = "wait."     // wait.KEY: a queued job
	bellPrefix     = "bell."     // bell.KEY: a FIFO that wakes it, or a borrower
	firstPrefix    = "first."    // first.KEY: its time is when the waiter was promoted
	passedPrefix   = "passed."   // passed.KEY: the later jobs that have started before it
	pollerPrefix   = "scout."    // scout.GROUP: the poller, under the first release's name for it
	servedPrefix   = "served."   // served.UID: touched when a job of that user starts
	borrowedPrefix = "borrowed." // borrowed.UID: the same for that user's borrowers
	draftPrefix    = "draft."    // draft.KEY: a file that is being written
)

// recordMode lets everyone read a record, and only its owner write it.
const recordMode = 0o644

// Limits on what other users write.
const (
	maxRecord   = 64 << 10
	maxNote     = 1 << 20
	maxNoted    = 25_000 // processes, which keeps a note within maxNote
	maxGPUs     = 1024
	maxBytes    = 1 << 50
	maxID       = 32
	maxName     = 64   // characters
	maxIDs      = 1000 // in one list
	maxRestarts = 1_000_000
	maxDuration = 50 * 365 * 24 * time.Hour // so that a sum of a few cannot overflow
)

// A Record is a claim or a place in the queue. It never changes, and it is live
// while its file is locked. Its user is the file's owner.
type Record struct {
	Version       int        `json:"version"`
	ID            string     `json:"id"`
	Since         time.Time  `json:"since"`
	Scope         proc.Scope `json:"scope"`
	Launcher      proc.ID    `json:"launcher"`
	Keeper        proc.ID    `json:"keeper,omitzero"`
	Within        string     `json:"within,omitempty"`
	Slurm         string     `json:"slurm,omitempty"`
	Exclusive     bool       `json:"exclusive,omitempty"`
	AmongSiblings bool       `json:"among_siblings,omitempty"`
	Shares        []Share    `json:"gpus,omitempty"`
	Want          *Want      `json:"want,omitempty"`
	// Rank numbers a task of the Slurm step that shares its GPUs with the other tasks.
	Rank string `json:"slurm_rank,omitempty"`
	// Ending is the longest that the job may take to end, once asked to.
	Ending time.Duration `json:"ending_ns,omitempty"`

	Name string `json:"name,omitempty"`
	// TimeLimit is how long this run of the job may last, or zero for no limit.
	TimeLimit time.Duration `json:"time_limit_ns,omitempty"`
	// Preemptible marks a borrower. It has yielded Restarts times, after running for
	// Borrowed in all.
	Preemptible bool          `json:"preemptible,omitempty"`
	Restarts    int           `json:"restarts,omitempty"`
	Borrowed    time.Duration `json:"borrowed_ns,omitempty"`
	// After are the IDs of the jobs that a waiter follows.
	After []string `json:"after,omitempty"`
}

// A Share is a claim's part on one GPU.
type Share struct {
	UUID     string `json:"uuid"`
	Reserved int64  `json:"reserved_bytes"`
	// Before is the GPU's memory without the job, if that was recorded.
	Before *Usage `json:"before,omitempty"`
}

// Usage is the memory in use on a GPU, and the part that no listed process explains.
type Usage struct {
	Used    int64 `json:"used_bytes"`
	Unowned int64 `json:"unowned_bytes"`
}

func usageOf(g placement.GPU) Usage {
	listed := g.Held(func(placement.Process) bool { return true })
	return Usage{Used: g.Used, Unowned: max(0, g.Used-listed)}
}

// A Want is a queued job's request.
type Want struct {
	Among []string `json:"among"`
	Count int      `json:"count"`
	Bytes int64    `json:"bytes"`
	// Fraction is of a card's total, as the first release reads it. OfUsable, the
	// same need as a fraction of what the driver leaves, replaces it.
	Fraction float64 `json:"fraction"`
	OfUsable float64 `json:"fraction_of_usable,omitempty"`
	Reserve  bool    `json:"reserve"`
	// PollGroup is the same for waiters that can share a poller.
	PollGroup string `json:"view"`
	Scheduler int    `json:"scheduler,omitempty"`

	Hold Hold `json:"hold,omitempty"`
	// MaxGPUs is its user's share, or nil.
	MaxGPUs *int `json:"max_gpus,omitempty"`
	// Last marks a launch that waits only for borrowers to yield.
	Last bool `json:"last,omitempty"`
	// DryRun marks a launch that will claim nothing.
	DryRun bool `json:"dry_run,omitempty"`
	// Learns means that its size may change when a job of its user ends.
	Learns bool `json:"learns,omitempty"`
}

// A Hold is why a waiter may not start even if a GPU is free. It keeps its place.
type Hold string

// The holds.
const (
	NotReady Hold = "not-ready" // its launcher waits for other jobs, or backs off
	SetAside Hold = "set-aside" // the GPUs that would do are others' until a deadline
)

// A Note is what a job's supervisor last saw of it.
type Note struct {
	Version int `json:"version"`
	// ID is the job's. The first release wrote none.
	ID        string    `json:"id,omitempty"`
	Top       int       `json:"top"`
	Settled   bool      `json:"settled"`
	Processes []proc.ID `json:"processes"`
	// EndsBy is the deadline of a job that is being ended.
	EndsBy time.Time `json:"ends_by,omitzero"`
	// IdleSince is since when the job has shown no work. Offered means that this has
	// lasted so long that it may be ended for a waiter.
	IdleSince time.Time `json:"idle_since,omitzero"`
	Offered   bool      `json:"offered,omitempty"`
	// Yielding means that the job has begun to make way for a waiter.
	Yielding bool `json:"yielding,omitempty"`

	touched time.Time // the file's time
}

// Request returns what a queued job asks for.
func (r Record) Request() placement.Request {
	w := r.Want
	need := placement.Size{Bytes: w.Bytes, Fraction: w.Fraction}
	if w.OfUsable > 0 {
		need.Fraction = w.OfUsable
	}
	return placement.Request{
		Among: w.Among, Count: w.Count, Need: need, Reserve: w.Reserve,
		Exclusive: r.Exclusive, AmongSiblings: r.AmongSiblings, Within: r.Within,
	}
}

// UUIDs returns the GPUs of a claim.
func (r Record) UUIDs() []string {
	uuids := make([]string, len(r.Shares))
	for i, s := range r.Shares {
		uuids[i] = s.UUID
	}
	return uuids
}

// parseRecord gives the version even of a record that it rejects.
func parseRecord(content []byte) (r Record, ok bool) {
	err := json.Unmarshal(content, &r)
	if err != nil || !r.valid() {
		return Record{Version: r.Version}, false
	}
	return r.bounded(), true
}

// bounded mends what only describes a job. That is no reason to ignore a claim.
func (r Record) bounded() Record {
	name := []rune(text.Safe(r.Name))
	r.Name = string(name[:min(len(name), maxName)])
	r.Ending, r.TimeLimit, r.Borrowed = boundedDuration(r.Ending), boundedDuration(r.TimeLimit), boundedDuration(r.Borrowed)
	r.Since = boundedTime(r.Since)
	r.Restarts = min(max(0, r.Restarts), maxRestarts)
	r.After = boundedIDs(r.After)
	return r
}

func boundedDuration(d time.Duration) time.Duration { return min(max(0, d), maxDuration) }

// boundedTime also drops the writer's zone. Go parses zones and years that it then
// refuses to write as JSON.
func boundedTime(t time.Time) time.Time {
	earliest, latest := time.Unix(0, 0), time.Now().Add(maxDuration)
	switch {
	case t.Before(earliest):
		return earliest
	case t.After(latest):
		return latest
	}
	return t.Local()
}

func boundedIDs(ids []string) []string { return filter(ids[:min(len(ids), maxIDs)], IsID) }

func (r Record) valid() bool {
	if r.Version < 1 || !IsID(r.ID) || len(r.Shares) > maxGPUs {
		return false
	}
	if slices.ContainsFunc(r.Shares, func(s Share) bool { return !isSize(s.Reserved) }) {
		return false
	}
	if r.Want == nil {
		return len(r.Shares) > 0
	}
	return r.Want.valid()
}

func (w Want) valid() bool {
	countsValid := len(w.Among) <= maxGPUs && w.Count >= 0 && w.Count <= maxGPUs
	shareValid := w.MaxGPUs == nil || *w.MaxGPUs >= 0
	return countsValid && shareValid && isSize(w.Bytes) && isFraction(w.Fraction) && isFraction(w.OfUsable)
}

func isSize(bytes int64) bool { return bytes >= 0 && bytes <= maxBytes }

func isFraction(f float64) bool { return f >= 0 && f <= 1 }

// IsID reports whether s may be a job's ID in a record.
func IsID(s string) bool {
	return s != "" && len(s) <= maxID && strings.Trim(s, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}
