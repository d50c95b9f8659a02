package task

import (
	"context"
	"slices"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/client"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/supervisor/process"
)

// A pen is the launch's history. It makes Slurm's starts of a job into attempts of one run,
// and keeps the job live while Slurm may yet start it again.
type pen struct {
	launch.History
	task    *Task
	log     *ui.Log
	earlier []job.Attempt
	// ending is nil until the launch has told of it. staysLive means that it was not the job's.
	ending    *history.Run
	staysLive bool
}

func (t *Task) newPen(recorder launch.History, log *ui.Log) *pen {
	return &pen{History: recorder, task: t, log: log, earlier: attemptsOf(t.before)}
}

// attemptsOf counts the attempt of a gpurun that was killed, as with its node.
func attemptsOf(before history.Run) []job.Attempt {
	endedInOrder := before.EndedBy != nil && *before.EndedBy != history.Lost
	if before.Waited == nil || endedInOrder {
		return before.Attempts
	}
	lost := job.Attempt{Started: before.Started, GPUs: []string{}, ExitCode: report.Code(report.OwnError), EndedBy: string(history.Lost)}
	for _, g := range before.GPUs {
		lost.GPUs = append(lost.GPUs, g.UUID)
	}
	return append(slices.Clip(before.Attempts), lost)
}

func (p *pen) complete(run history.Run) history.Run {
	run.Slurm, run.After, run.Queued = &p.task.place, p.task.Job.Follows, p.task.before.Queued
	starts := p.task.before.AttemptCount() + run.AttemptCount()
	run.Attempts, run.Restarts = slices.Concat(p.earlier, run.Attempts), max(0, starts-1)
	return run
}

func (p *pen) Track(ctx context.Context, run history.Run, keeper process.ID) error {
	return p.History.Track(ctx, p.complete(run), keeper)
}

// Add cannot tell by a signal whether Slurm is ending the job or requeueing it, so it asks.
func (p *pen) Add(ctx context.Context, run history.Run) error {
	run = p.complete(run)
	if p.task.terminated.Load() && *run.EndedBy == report.Itself {
		run.EndedBy = new(report.Request)
		run.Attempts[len(run.Attempts)-1].EndedBy = string(report.Request)
	}
	p.ending = &run
	if !wasInterrupted(run) {
		return p.History.Add(ctx, run)
	}
	run.Cancelled = p.task.store.IsWithdrawn(run.ID)
	if run.Cancelled {
		return p.History.Add(ctx, run)
	}
	if stored, err := p.task.store.Look(run.ID); err == nil && stored.Slurm != nil && stored.Slurm.Restarts > run.Slurm.Restarts {
		p.staysLive = true // this node was cut off, and the job has been started elsewhere
		return nil
	}
	// SIGKILL may come before the answer. Whoever then finds the job ended completes this.
	open := run
	open.Ended = nil
	err := p.History.Track(ctx, open, process.ID{})
	now, askErr := client.ReadProgress(ctx, run.Slurm.ID)
	requeued := askErr == nil && now.Restarts > run.Slurm.Restarts
	mayRunAgain := askErr != nil || requeued || now.Preempted
	p.staysLive = err == nil && mayRunAgain
	if !p.staysLive {
		return p.History.Add(ctx, run)
	}
	if requeued {
		open.Waited, open.EndedBy, open.Signal, open.Error, open.ExitCode = nil, nil, nil, nil, 0
		return p.History.Track(ctx, open, process.ID{})
	}
	return nil
}

// wasInterrupted allows for a signal of Slurm's that has yet to reach gpurun.
func wasInterrupted(run history.Run) bool {
	const byKill, byTerm = 128 + 9, 128 + 15
	if run.Cancelled {
		return false
	}
	return *run.EndedBy == report.Request || run.ExitCode == byTerm || run.ExitCode == byKill
}

func (p *pen) Finish(ctx context.Context, id string) error {
	if p.staysLive {
		return nil
	}
	return p.History.Finish(ctx, id)
}

// close stores a refusal. A launch would not, since its caller hears of that.
func (p *pen) close(run history.Run) {
	if p.ending != nil {
		return
	}
	ctx := context.Background()
	// The recorder takes the result of a job that was never live for one that its user has seen.
	_ = p.Track(ctx, report.Outcome{Job: report.Job{Submission: p.task.Job, Queued: p.task.before.QueuedAt()}}.Entry(), process.ID{})
	run.Started = p.task.before.Started
	if err := p.Add(ctx, run); err != nil {
		p.log.Warn("history", "this run is not in the history: "+err.Error())
		return
	}
	_ = p.Finish(ctx, run.ID)
}
