package launch

import (
	"context"
	"errors"
	"fmt"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/supervisor/process"
)

// A journal tells the history, the notifier and whoever detached the job how far a
// launch has got. Only a detached job can fail for that.
type journal struct {
	job      report.Job
	history  History
	notifier Notifier
	log      *ui.Log
	// accept is nil once it has been called, and for a job that is not detached.
	accept func() error

	// listed means that the job was queued or started, and so gets a run in the history.
	listed bool
}

func (l Launcher) newJournal(r Request) *journal {
	return &journal{job: r.Job, history: l.History(r.Submission), notifier: l.Notifier, log: l.Log, accept: l.Accept}
}

// queued is for a job that has its place in the queue.
func (j *journal) queued(ctx context.Context) error {
	if j.listed {
		return nil
	}
	return j.track(ctx, report.Outcome{Job: j.job}, process.ID{})
}

// requeued is for a job that is to run again.
func (j *journal) requeued(ctx context.Context, job report.Job) {
	j.job = job
	_ = j.track(ctx, report.Outcome{Job: job}, process.ID{}) // only a first record can fail a job
}

// held is for a job that `gpurun update` has held or released.
func (j *journal) held(ctx context.Context, held bool) {
	j.job.Held = held
	j.requeued(ctx, j.job)
}

// starting is for a job that is about to start.
func (j *journal) starting(ctx context.Context, start report.Start, keeper process.ID) error {
	return j.track(ctx, report.Outcome{Job: j.job, Start: &start}, keeper)
}

func (j *journal) track(ctx context.Context, soFar report.Outcome, keeper process.ID) error {
	err := j.history.Track(ctx, soFar.Entry(), keeper)
	accept := j.accept
	if accept != nil && err != nil {
		return fmt.Errorf("cannot store the job: %w", err)
	}
	j.listed, j.accept = true, nil
	if accept == nil {
		return nil
	}
	if err := accept(); err != nil {
		// Nobody knows of the job. As a run, it would also pass for the requeue of another.
		j.listed, j.accept = false, accept
		_ = j.history.Finish(context.Background(), j.job.ID)
		return report.Failure{Err: err, Status: report.NoRoom, EndedBy: report.Cancel}
	}
	return nil
}

// tell has the notifier run with the report so far.
func (j *journal) tell(event notify.Event, soFar report.Outcome) { j.notifier.Send(event, soFar.JSON) }

// store adds the job's run to the history. That comes before its GPUs are given up,
// so that the next waiter can learn from it.
func (j *journal) store(o report.Outcome) error {
	j.listed = j.listed || isBlocked(o)
	if j.listed {
		return j.history.Add(context.Background(), o.Entry())
	}
	if run, is := o.NamedRefusal(); is {
		j.history.AddRefusal(context.Background(), run)
	}
	return nil
}

// isBlocked is true of a named job whose --after had failed before it could queue. Unless
// it is stored, the next stage of its pipeline follows yesterday's job of that name.
func isBlocked(o report.Outcome) bool {
	return o.Name != "" && o.RequeueOf == "" && o.Err != nil && report.FailureOf(o.Err).EndedBy == report.Dependency
}

// close ends the job for those who wait on it. err is what store returned.
func (j *journal) close(ctx context.Context, o report.Outcome, err error) {
	if j.listed && err == nil {
		_ = j.history.Finish(ctx, j.job.ID)
	}
	say := j.log.Debug
	if j.job.Detached() {
		say = j.log.Warn
	}
	if err != nil && !errors.Is(err, history.ErrOff) {
		say("history", "this run is not in the history: "+err.Error(), o.Values()...)
	}
	j.tell(notify.End, o)
}
