package ledger

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// version is the format of records and notes. A later one may add fields, but
// not change these.
const version = 1

// The kinds of entry. KEY is random and never used twice, so that removing a
// name which was seen dead cannot remove a live record.
const (
	claimPrefix  = "claim."  // claim.KEY: a running job
	notePrefix   = "note."   // note.KEY: its processes
	turnPrefix   = "turn."   // turn.N: a second link to the claim that was N-th
	waitPrefix   = "wait."   // wait.KEY: a queued job
	bellPrefix   = "bell."   // bell.KEY: a FIFO that wakes it
	scoutPrefix  = "scout."  // scout.VIEW: which waiter polls the driver
	servedPrefix = "served." // served.UID: touched when a job of that user starts
	draftPrefix  = "draft."
)

const (
	maxGPUs  = 1024
	maxBytes = 1 << 50
)

// A Record is a claim or a place in the queue. It never changes, and it is live
// while its file is locked. Its user is the file's owner.
type Record struct {
	Version   int        `json:"version"`
	ID        string     `json:"id"`
	Since     time.Time  `json:"since"`
	Scope     proc.Scope `json:"scope"`
	Launcher  proc.ID    `json:"launcher"`
	Keeper    proc.ID    `json:"keeper,omitzero"`
	Within    string     `json:"within,omitempty"`
	Slurm     string     `json:"slurm,omitempty"`
	Exclusive bool       `json:"exclusive,omitempty"`
	Shares    []Share    `json:"gpus,omitempty"`
	Want      *Want      `json:"want,omitempty"`
	// Ending is the longest that the job may take to end, once asked to.
	Ending time.Duration `json:"ending_ns,omitempty"`
}

// A Share is a claim's part on one GPU.
type Share struct {
	UUID     string `json:"uuid"`
	Reserved int64  `json:"reserved_bytes"`
}

// A Want is a queued job's request.
type Want struct {
	Among    []string `json:"among"`
	Count    int      `json:"count"`
	Bytes    int64    `json:"bytes"`
	Fraction float64  `json:"fraction"`
	Reserve  bool     `json:"reserve"`
	// View stands for the set of GPUs that the waiter can see.
	View string `json:"view"`
}

// A Note is what a job's supervisor last saw of it.
type Note struct {
	Version   int       `json:"version"`
	Top       int       `json:"top"`
	Settled   bool      `json:"settled"`
	Processes []proc.ID `json:"processes"`
	// EndsBy is the deadline of a job that is being ended.
	EndsBy time.Time `json:"ends_by,omitzero"`
}

// Request returns what a queued job asks for.
func (r Record) Request() placement.Request {
	w := r.Want
	return placement.Request{
		Among: w.Among, Count: w.Count, Need: placement.Size{Bytes: w.Bytes, Fraction: w.Fraction},
		Reserve: w.Reserve, Exclusive: r.Exclusive, Within: r.Within,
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

func parseRecord(content []byte) (r Record, ok bool) {
	if json.Unmarshal(content, &r) != nil || r.Version < 1 || !isToken(r.ID) || len(r.Shares) > maxGPUs {
		return Record{Version: r.Version}, false
	}
	if slices.ContainsFunc(r.Shares, func(s Share) bool { return s.Reserved < 0 || s.Reserved > maxBytes }) {
		return r, false
	}
	w := r.Want
	if w == nil {
		return r, len(r.Shares) > 0
	}
	return r, len(w.Among) <= maxGPUs && w.Count >= 0 && w.Count <= maxGPUs &&
		w.Bytes >= 0 && w.Bytes <= maxBytes && w.Fraction >= 0 && w.Fraction <= 1
}

func isToken(s string) bool {
	return s != "" && len(s) <= 32 && strings.Trim(s, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}
