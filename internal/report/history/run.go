package history

import (
	"time"

	"github.com/gpurun/gpurun/internal/monitor"
)

// A Run is one job that was started or queued. Fields may be added, but never
// changed. Those that a run was stored without read as null.
type Run struct {
	Version int     `json:"version"`
	ID      string  `json:"id"`
	Name    *string `json:"name"`
	// Started is when it was queued, for a job that never started.
	Started  time.Time `json:"started"`
	Host     string    `json:"host"`
	Dir      string    `json:"directory"`
	Command  []string  `json:"command"`
	GPUs     []GPU     `json:"gpus"`
	Seconds  *float64  `json:"duration_seconds"`
	ExitCode int       `json:"exit_code"`
	Memory   *string   `json:"memory"`

	Queued *time.Time `json:"queued"`
	// Waited is nil if the job never started.
	Waited *float64 `json:"waited_seconds"`
	// Ended is when that was noticed, for a job that was lost.
	Ended     *time.Time      `json:"ended"`
	EndedBy   *EndedBy        `json:"ended_by"`
	Cancelled bool            `json:"cancelled"`
	Signal    *string         `json:"signal"`
	Error     *string         `json:"error"`
	Notes     []monitor.Note  `json:"notes"`
	Samples   []monitor.Point `json:"samples,omitempty"`

	// Log is nil unless the job was detached.
	Log   *string      `json:"log"`
	After []Dependency `json:"after,omitempty"`
	// RequeueOf is the ID of the run that this one repeats.
	RequeueOf string `json:"requeue_of,omitempty"`

	// A borrower's runs are all one Run, with the GPUs of the last.
	Preemptible bool    `json:"preemptible"`
	Restarts    int     `json:"restarts"`
	Borrowed    float64 `json:"borrowed_seconds"`
}

// EndedBy is why a job ended.
type EndedBy string

// Itself and Lost are the causes that the history knows of. Package report has the rest.
const (
	Itself EndedBy = "itself"
	Lost   EndedBy = "lost"
)

// A Dependency is a job that another was to follow.
type Dependency struct {
	ID string `json:"id"`
	// ByName means that it was named by its name or a pattern, and not by its ID.
	ByName bool `json:"by_name,omitempty"`
}

// A GPU is a job's use of one GPU.
type GPU struct {
	Index    int    `json:"index"`
	Label    string `json:"label"`
	UUID     string `json:"uuid"`
	Name     string `json:"name"`
	Reserved int64  `json:"reserved_bytes"`
	Peak     *int64 `json:"peak_bytes"`
}

// Peak returns the most that was seen on any one GPU.
func Peak(gpus []GPU) (bytes int64, known bool) {
	for _, g := range gpus {
		if g.Peak != nil {
			bytes, known = max(bytes, *g.Peak), true
		}
	}
	return bytes, known
}

// Live reports whether the job is queued or running. Only a run from a live record is.
func (r Run) Live() bool { return r.Queued != nil && r.Ended == nil }

// Running tells a live job that has started from one that is queued.
func (r Run) Running() bool { return r.Live() && r.Waited != nil }

// Detached reports whether the job has a log, and can be run again.
func (r Run) Detached() bool { return r.Log != nil }

// Failed reports whether the job has ended, and not well.
func (r Run) Failed() bool { return !r.Live() && !r.succeeded() }

// succeeded is false for a job that was asked to end, even if it then exited 0.
func (r Run) succeeded() bool {
	endedItself := r.EndedBy == nil || *r.EndedBy == Itself
	return r.ExitCode == 0 && endedItself && !r.Cancelled
}

// NameOrEmpty returns the job's name, if it has one.
func (r Run) NameOrEmpty() string {
	if r.Name == nil {
		return ""
	}
	return *r.Name
}

// Title returns "3fa85f64", or "3fa85f64 (lr-0.1)".
func (r Run) Title() string {
	if r.Name == nil {
		return r.ID
	}
	return r.ID + " (" + *r.Name + ")"
}

// Lasted returns the time that the job ran for, or 0 if that is not known.
func (r Run) Lasted() time.Duration {
	if r.Seconds == nil {
		return 0
	}
	return time.Duration(*r.Seconds * float64(time.Second))
}

// QueuedAt is when the job was launched, as nearly as the run says.
func (r Run) QueuedAt() time.Time {
	if r.Queued == nil {
		return r.Started
	}
	return *r.Queued
}

// EndedAt is when the job ended, as nearly as the run says.
func (r Run) EndedAt() time.Time {
	if r.Ended == nil {
		return r.Started.Add(r.Lasted())
	}
	return *r.Ended
}
