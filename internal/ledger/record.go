package ledger

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// Version is the format of records and notes. Claims of every version count, but waiters
// only of this one.
const Version = 2

// The kinds of file. KEY is random and never used twice, so that removing a name which
// was seen dead cannot remove a live record.
const (
	claimPrefix    = "claim."    // claim.KEY: a running job
	orderPrefix    = "order."    // order.N: a second link to the claim that was N-th
	endedPrefix    = "ended."    // ended.KEY: a claim whose memory may not be back yet
	markPrefix     = "mark."     // mark.KEY: GPUs that were chosen, and not claimed
	waitPrefix     = "wait."     // wait.KEY: a queued job
	asidePrefix    = "aside."    // aside.KEY: a launcher that holds no GPU and waits for none
	notePrefix     = "note."     // note.KEY: what has changed about a job since its record
	wakePrefix     = "wake."     // wake.KEY: a FIFO that wakes its launcher
	firstPrefix    = "first."    // first.KEY: its time is when the waiter was promoted
	passedPrefix   = "passed."   // passed.KEY: the later jobs that have started before it
	pollerPrefix   = "poller."   // poller.GROUP: the ID of the waiter that polls the driver
	servedPrefix   = "served."   // served.UID: touched when a job of that user starts
	borrowedPrefix = "borrowed." // borrowed.UID: the same for that user's borrowers
	healthPrefix   = "health."   // health.KEY: one user's report on a GPU
	cancelPrefix   = "cancel."   // cancel.ID: who is cancelling the job as root
	draftPrefix    = "draft."    // draft.KEY: a file that is being written
)

// recordMode lets everyone read a record, and only its owner write it.
const recordMode = 0o644

// Limits on what other users write.
const (
	maxRecord    = 64 << 10
	maxNote      = 1 << 20
	maxContainer = 8 << 10
	maxPassed    = 16 << 10
	maxNoted     = 25_000 // processes, which keeps a note within maxNote
	maxGPUs      = 1024
	maxBytes     = 1 << 50
	maxID        = 32
	maxText      = 64   // characters
	maxIDs       = 1000 // in one list
	maxRestarts  = 1_000_000
	maxDuration  = 50 * 365 * 24 * time.Hour // so that a sum of a few cannot overflow
)

// A Record is a claim or a place in the queue. Its user is the file's owner.
type Record struct {
	// These are a claim's core. They never change, so that no card is booked twice
	// while a server is upgraded.
	Version   int        `json:"version"`
	ID        string     `json:"id"`
	Since     time.Time  `json:"since"`
	Scope     proc.Scope `json:"scope"`
	Launcher  proc.ID    `json:"launcher"`
	Keeper    proc.ID    `json:"keeper,omitzero"`
	Shares    []Share    `json:"gpus,omitempty"`
	Exclusive bool       `json:"exclusive,omitempty"`

	Name string `json:"name,omitempty"`
	// CommandAt is where the job's command begins among the launcher's arguments.
	CommandAt int `json:"command_at,omitempty"`
	// Within and AmongSiblings are as in a placement.Request.
	Within        string `json:"within,omitempty"`
	AmongSiblings bool   `json:"among_siblings,omitempty"`
	// Slurm names the job step that the launcher runs in, if any. Rank numbers it among
	// that step's tasks, if it shares its GPUs with them.
	Slurm string `json:"slurm,omitempty"`
	Rank  string `json:"slurm_rank,omitempty"`
	// TimeLimit is how long this run of the job may last, or zero for no limit. Ending
	// is the longest that it may take to end, once asked to.
	TimeLimit time.Duration `json:"time_limit_ns,omitempty"`
	Ending    time.Duration `json:"ending_ns,omitempty"`
	placement.Loan

	Want Want `json:"want,omitzero"` // zero in a claim
}

// A Share is a claim's part on one GPU.
type Share struct {
	UUID     string `json:"uuid"`
	Reserved int64  `json:"reserved_bytes"`
	// Before is the GPU's memory without the job.
	Before Usage `json:"before"`
}

// Usage is the memory in use on a GPU, and the part that no listed process explains.
type Usage struct {
	Used    int64 `json:"used_bytes"`
	Unowned int64 `json:"unowned_bytes"`
}

// A Want is what only a queued job has.
type Want struct {
	// These are as in a placement.Request and a placement.Waiter.
	Among   []string       `json:"among"`
	Avoid   []string       `json:"avoid,omitempty"`
	Count   int            `json:"count"`
	Need    placement.Size `json:"need"`
	Reserve bool           `json:"reserve,omitempty"`
	MaxGPUs *int           `json:"max_gpus,omitempty"`
	Last    bool           `json:"last,omitempty"`
	DryRun  bool           `json:"dry_run,omitempty"`

	// Hold says why it may not start even if a GPU is free. It keeps its place.
	Hold string `json:"hold,omitempty"`
	// LastStart, unless it is zero, is when a house rule begins to take GPUs from it.
	LastStart time.Time `json:"last_start,omitzero"`
	// After are the IDs of the jobs that it follows.
	After []string `json:"after,omitempty"`
	// Learns means that its size may change when a job of its user ends.
	Learns bool `json:"learns,omitempty"`
	// PollGroup is the same for waiters that can share a poller.
	PollGroup string `json:"poll_group"`
}

// A Note is what has changed about a job since its record.
type Note struct {
	ID string `json:"id"`

	// Top, Settled and Processes are what a running job's launcher last saw of it.
	Top       int       `json:"top,omitempty"`
	Settled   bool      `json:"settled,omitempty"`
	Processes []proc.ID `json:"processes,omitempty"`
	// Container names the job's container, if it has one. Its Processes then need not
	// descend from the keeper, nor be its user's.
	Container string `json:"container,omitempty"`
	// TimeLimit, if set, replaces that of a claim.
	TimeLimit *time.Duration `json:"time_limit_ns,omitempty"`
	// EndsBy is the deadline of a job that is being ended.
	EndsBy time.Time `json:"ends_by,omitzero"`
	// IdleSince is since when the job has shown no work. Offered means that this has
	// lasted so long that it may be ended for a waiter.
	IdleSince time.Time `json:"idle_since,omitzero"`
	Offered   bool      `json:"idle_offered,omitempty"`
	// Yielding means that the job has begun to make way for a waiter.
	Yielding bool `json:"yielding,omitempty"`

	// Progress is only an Aside's.
	Progress Progress `json:"progress,omitzero"`

	// Revised replaces a waiter's record.
	Revised *Record `json:"revised,omitempty"`
	Ask     Ask     `json:"ask,omitzero"`
}

// An Ask is the jobs that a waiter has asked to leave, and the GPUs that it is then owed.
// Both are in one note, so no job leaves for a waiter that others do not let go first.
type Ask struct {
	Attempts []Attempt `json:"attempts"`
	GPUs     []string  `json:"gpus"`
}

// An Attempt names one claim. A borrower keeps its ID, and must not be taken for asked when
// it has yielded and started again elsewhere.
type Attempt struct {
	ID    string `json:"id"`
	Since int64  `json:"since_ns"`
}

// OfCaller returns the record as made now by the caller, whose arguments may end in the command.
func (r Record) OfCaller(command []string) Record {
	self, _ := proc.ReadStat(os.Getpid())
	self.PID = os.Getpid() // even without /proc
	r.Version, r.Since, r.Scope, r.Launcher = Version, time.Now(), proc.Here(), self.ID
	if at := len(os.Args) - len(command); at > 0 && slices.Equal(os.Args[at:], command) {
		r.CommandAt = at
	}
	return r
}

// Attempt names a claim.
func (r Record) Attempt() Attempt { return Attempt{ID: r.ID, Since: r.Since.UnixNano()} }

// Queued tells a waiter's record from a claim.
func (r Record) Queued() bool { return len(r.Shares) == 0 }

// Request returns what a queued job asks for.
func (r Record) Request() placement.Request {
	return placement.Request{
		Among: r.Want.Among, Count: r.Want.Count, Need: r.Want.Need, Reserve: r.Want.Reserve,
		Exclusive: r.Exclusive, AmongSiblings: r.AmongSiblings, Within: r.Within,
	}
}

// UUIDs returns the GPUs of a claim.
func (r Record) UUIDs() []string {
	return lists.Map(r.Shares, func(s Share) string { return s.UUID })
}

// Deadline returns when a running job reaches its time limit, or zero if it has none.
func (r Record) Deadline() time.Time {
	if r.TimeLimit == 0 || r.Queued() {
		return time.Time{}
	}
	return r.Since.Add(r.TimeLimit)
}

// Prepare has encoding/json study the records' types, which would otherwise delay a claim.
func Prepare() {
	_, _ = json.Marshal(Record{})
	_, _ = json.Marshal(Note{})
}

func (r Record) encode() []byte {
	content, _ := json.Marshal(r.bounded()) // only a time out of bounds could fail
	return content
}

// parseRecord gives the version even of a record that it rejects.
func parseRecord(content []byte) (r Record, ok bool) {
	if err := json.Unmarshal(content, &r); err != nil || !r.valid() {
		return Record{Version: r.Version}, false
	}
	return r.bounded(), true
}

func (r Record) valid() bool {
	w := r.Want
	isSize := func(bytes int64) bool { return bytes >= 0 && bytes <= maxBytes }
	sizesValid := isSize(w.Need.Bytes) && !slices.ContainsFunc(r.Shares, func(s Share) bool { return !isSize(s.Reserved) })
	countsValid := max(len(r.Shares), len(w.Among), len(w.Avoid), w.Count) <= maxGPUs && w.Count >= 0
	quotaValid := w.MaxGPUs == nil || *w.MaxGPUs >= 0
	fractionValid := w.Need.Fraction >= 0 && w.Need.Fraction <= 1
	return r.Version >= 1 && IsID(r.ID) && sizesValid && countsValid && quotaValid && fractionValid
}

// bounded mends what only describes a job. That is no reason to ignore a claim.
func (r Record) bounded() Record {
	r.Name, r.Want.Hold = boundedText(r.Name), boundedText(r.Want.Hold)
	r.Ending, r.TimeLimit, r.Borrowed = boundedDuration(r.Ending), boundedDuration(r.TimeLimit), boundedDuration(r.Borrowed)
	r.Since = boundedTime(r.Since)
	r.Restarts, r.CommandAt = min(max(0, r.Restarts), maxRestarts), max(0, r.CommandAt)
	r.Want.After = lists.Filter(r.Want.After[:min(len(r.Want.After), maxIDs)], IsID)
	return r
}

func boundedText(s string) string {
	characters := []rune(text.Safe(s))
	return string(characters[:min(len(characters), maxText)])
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

// IsID reports whether s may be a job's ID in a record.
func IsID(s string) bool {
	return s != "" && len(s) <= maxID && strings.Trim(s, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}
