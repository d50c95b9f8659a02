// Package report is the outcome of a launch, and its forms: the exit status, the
// closing lines, the file of --report, and the history's entry.
package report

import (
	"cmp"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// A Job is what is known of a launch from its first moment.
type Job struct {
	job.Submission
	// Queued is when it joined the queue, or last did so again.
	Queued  time.Time
	Earlier Earlier
}

// An Outcome is all that is known of a launch. It is over once it has an Err or a Run.
type Outcome struct {
	Job
	// Err is why gpurun refused or failed. A job may have run all the same.
	Err error
	// Start is nil unless the launch got as far as starting the job.
	Start *Start
	// Run is nil unless the job ran.
	Run *Run
}

// A Start is where a job was started, and after how long.
type Start struct {
	placement.Choice
	Waited time.Duration
}

// A Run is a job that has run.
type Run struct {
	Began time.Time
	// Lasted is until its last process had gone.
	Lasted  time.Duration
	Result  supervisor.Result
	EndedBy EndedBy
	Why     job.Why
	Verdict cleanup.Verdict
	// Peaks has a size, or placement.Unknown, for each GPU of the Start.
	Peaks  []int64
	Notes  []monitor.Note
	Series []monitor.Point
	// LastLine is that of a detached job's own output.
	LastLine string
	// Hint is advice on how to run the job next time, if there is any.
	Hint string
}

// EndedBy is why a job ended.
type EndedBy = history.EndedBy

// The causes.
const (
	Itself              = history.Itself
	Request     EndedBy = "request"
	TimeLimit   EndedBy = "time-limit"
	MaxMemory   EndedBy = "max-memory"
	IdleTimeout EndedBy = "idle-timeout"
	Overrun     EndedBy = "overrun"
	Keyboard    EndedBy = "keyboard"
	// Yield ends a run and not the job, unless that could not be run again.
	Yield EndedBy = "yield"
	// Cancel is written as Request, with "cancelled" set.
	Cancel EndedBy = "cancel"

	// These are for a job that never started.
	Refusal    EndedBy = "refusal"
	Dependency EndedBy = "dependency"
)

func (o Outcome) isOver() bool { return o.Err != nil || o.Run != nil }

// endedBy returns why a launch that is over ended.
func (o Outcome) endedBy() (cause EndedBy, cancelled bool) {
	if o.Run != nil {
		cause = o.Run.EndedBy
	} else {
		cause = cmp.Or(FailureOf(o.Err).EndedBy, Refusal)
	}
	if cause == Cancel {
		return Request, true
	}
	return cause, false
}

// Status returns how gpurun itself must end.
func (o Outcome) Status() Status {
	if o.Run == nil {
		return StatusOf(o.Err)
	}
	run := o.Run
	// A status that is not known reads as success here.
	failed := run.Result.Status != OK
	switch {
	case run.EndedBy.IsLimit():
		return AtLimit
	case failed:
		return run.Result.Status
	case run.Verdict.Outcome == cleanup.Held:
		return Held
	case o.Err != nil:
		return StatusOf(o.Err)
	case run.EndedBy == Yield:
		return NoRoom // it has not finished
	case run.EndedBy == Keyboard:
		// Under --wait-children the top process may have succeeded long before.
		return Status(syscall.SIGINT)
	}
	return OK
}

// memory returns the verdict, or nil if no job ran on a GPU.
func (o Outcome) memory() *string {
	if o.Run == nil {
		return nil
	}
	if len(o.Start.GPUs) == 0 && o.Run.Verdict.Outcome != cleanup.Held {
		return nil
	}
	return new(string(o.Run.Verdict.Outcome))
}
