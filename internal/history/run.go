package history

import (
	"cmp"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/ui/text"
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
	Log   *string          `json:"log"`
	After []job.Dependency `json:"after,omitempty"`
	// RequeueOf is the ID of the run that this one repeats.
	RequeueOf string `json:"requeue_of,omitempty"`

	// A borrower's runs are all one Run, with the GPUs of the last.
	Preemptible bool    `json:"preemptible"`
	Restarts    int     `json:"restarts"`
	Borrowed    float64 `json:"borrowed_seconds"`

	// Machine tells hosts of one name apart.
	Machine string `json:"machine,omitzero"`
	// Rebooted is when its host came back, for a job that was lost before that.
	Rebooted time.Time `json:"rebooted,omitzero"`
	// Attempts are the latest starts of its command that have ended.
	Attempts []job.Attempt `json:"attempts,omitzero"`
	Sweep    string        `json:"sweep,omitzero"`
	// Parameters are those of a sweep's run.
	Parameters job.Parameters `json:"parameters,omitzero"`
	// LastLine is that of the output of a detached job that has ended.
	LastLine *string `json:"last_line,omitzero"`
	// Held keeps a job that is not running from starting.
	Held bool `json:"held,omitzero"`
	// Slurm is nil unless the job was handed to it.
	Slurm *Slurm `json:"slurm,omitzero"`

	key   Key
	unfed bool
	// released is when a live job's last hold was undone.
	released time.Time
}

// EndedBy is why a job ended.
type EndedBy string

// Itself and Lost are the causes that the history knows of. Package report has the rest.
const (
	Itself EndedBy = "itself"
	Lost   EndedBy = "lost"
)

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

// Detached reports whether the job has a log, and can be run again.
func (r Run) Detached() bool { return r.Log != nil }

// State is how far the job has got. One that was asked to end has not succeeded, even if
// it then exited 0.
func (r Run) State() job.State {
	endedItself := r.EndedBy == nil || *r.EndedBy == Itself
	switch {
	case r.Live() && r.Waited != nil:
		return job.Running
	case r.Live() && r.Held:
		return job.Held
	case r.Live():
		return job.Queued
	case r.Cancelled:
		return job.Cancelled
	case r.ExitCode == 0 && endedItself:
		return job.Succeeded
	}
	return job.Failed
}

// Status is the exit code that tells of a job that has ended. It is 0 only for a success.
func (r Run) Status() int {
	if r.ExitCode == 0 && r.State() != job.Succeeded {
		return unfinishedCode
	}
	return r.ExitCode
}

func (r Run) host() job.Host {
	if r.Slurm != nil {
		return job.Slurm
	}
	return job.Host{Machine: r.Machine, Name: r.Host}
}

// Job returns what decisions need of the run.
func (r Run) Job() *job.Job {
	j := &job.Job{
		ID: r.ID, Name: r.NameOrEmpty(), State: r.State(), Detached: r.Detached(), Host: r.host(),
		Queued: time.UnixMicro(r.QueuedAt().UnixMicro()), RequeueOf: r.RequeueOf, Sweep: r.Sweep, Unfed: r.unfed,
		Dir: number(digest(r.Dir)), Command: number(r.key.Command), Script: number(r.key.Script),
	}
	if !r.Live() {
		j.Ended = time.UnixMicro(r.EndedAt().UnixMicro())
	}
	if !r.Rebooted.IsZero() {
		j.Unnoticed = max(0, j.Ended.Sub(r.Rebooted))
	}
	// In the foreground, its own gpurun has shown the result.
	lost := r.EndedBy != nil && *r.EndedBy == Lost
	if !r.Detached() && !lost {
		j.Shown = j.Ended
	}
	return j
}

// NameOrEmpty returns the job's name, if it has one.
func (r Run) NameOrEmpty() string { return text.OrEmpty(r.Name) }

// Title returns "3fa85f64", or "3fa85f64 (lr-0.1)".
func (r Run) Title() string { return r.Job().Title() }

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

// Turn orders a sweep's runs under --max-running. One that was held comes after those that
// may have taken its place.
func (r Run) Turn() time.Time { return cmp.Or(r.released, r.QueuedAt()) }

// EndedAt is when the job ended, as nearly as the run says.
func (r Run) EndedAt() time.Time {
	if r.Ended == nil {
		return r.Started.Add(r.Lasted())
	}
	return *r.Ended
}

// Why is the cause of a job's failure. It is empty unless it has failed, and that is known.
func (r Run) Why() job.Why {
	if r.State() != job.Failed || r.EndedBy == nil {
		return ""
	}
	return job.WhyOf(string(*r.EndedBy), r.Attempts)
}

// IsLimit reports whether gpurun ended the job at a limit.
func (e EndedBy) IsLimit() bool { return job.Why(e).IsLimit() }

// AttemptCount is how often its command has been started. Attempts has only the latest.
func (r Run) AttemptCount() int {
	neverStarted := r.Queued != nil && r.Waited == nil && len(r.Attempts) == 0
	if neverStarted {
		return 0
	}
	return r.Restarts + 1
}
