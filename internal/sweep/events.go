package sweep

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
)

// untilAskedToEnd returns a context whose cause is the ending of the runs that are left.
func untilAskedToEnd(id string) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGTERM, machine.CancelSignal)
	go func() {
		if <-caught == machine.CancelSignal {
			cancel(report.CancelledWhileQueued(jobs.WhoCancels(id), "the job was not started"))
		}
		cancel(report.Failure{Err: errors.New("interrupted; the job was not started"), Status: report.Status(syscall.SIGTERM), EndedBy: report.Request})
	}()
	return ctx
}

// awaitDependencies returns once the jobs of --after have ended as they must.
func (f *feeder) awaitDependencies(ctx context.Context) error {
	if len(f.feed.Follows) == 0 {
		return nil
	}
	gate := &jobs.Gate{Store: f.store, After: f.feed.Follows}
	if pending, err := gate.Pending(ctx); err != nil || len(pending) == 0 {
		return cmp.Or(context.Cause(ctx), err)
	}
	if f.feed.WaitTimeout != job.NoTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, f.deadline(), f.errLate())
		defer cancel()
	}
	f.publish(forOthers)
	err := f.serveDuring(ctx, gate.Wait)
	return cmp.Or(context.Cause(ctx), err)
}

// reportFile is the sweep's, unless each run has its own.
func (f *feeder) reportFile() report.File {
	if f.plan.Table.IsIn(f.feed.Report) {
		return ""
	}
	return report.File(f.feed.Report)
}

// tellStart has the notifier run once a run has been started.
func (f *feeder) tellStart(live []history.Run) {
	if f.hasStarted || f.feed.Notify == "" || f.next == 0 {
		return
	}
	wasStarted := func(run history.Run) bool { return run.Waited != nil && job.FeedOf(run.ID) == f.feed.ID }
	f.hasStarted = slices.ContainsFunc(live, wasStarted)
	if !f.hasStarted && len(live) < f.next {
		// It may have come and gone between two looks.
		runs, _ := f.store.LookAll(f.runIDs(min(f.next, mostAhead)))
		for _, run := range runs {
			f.hasStarted = f.hasStarted || wasStarted(run)
		}
	}
	if f.hasStarted {
		f.notifier.Send(notify.Start, report.Sweep{Outcome: f.outcome(nil), Runs: f.plan.Len()}.JSON)
	}
}

func (f *feeder) runIDs(runs int) []string {
	ids := make([]string, runs)
	for i := range ids {
		ids[i] = f.plan.RunID(f.feed.ID, i)
	}
	return ids
}

// tellEnd waits for the runs, if anyone is to hear of their end.
func (f *feeder) tellEnd() report.Status {
	if f.feed.Notify == "" && f.reportFile() == "" {
		return report.OK
	}
	unseen := lists.Map(f.runIDs(f.plan.Len()), func(id string) *job.Job { return &job.Job{ID: id, State: job.Queued} })
	runs, err := jobs.Watch(context.Background(), f.store, unseen, func(job.List) error {
		live, _ := f.store.FedRuns(f.feed.Sweep)
		f.tellStart(live)
		return nil
	})
	if err == nil {
		err = jobs.Failure(context.Background(), f.store, runs)
	}
	f.tell(report.Sweep{Outcome: f.outcome(err), Runs: len(runs), Ended: runs.Where(func(j *job.Job) bool { return !j.Live() })})
	return report.StatusOf(err)
}

func (f *feeder) tell(end report.Sweep) {
	if err := f.reportFile().Write(context.Background(), end.JSON); err != nil {
		f.log.Warn("report", err.Error())
	}
	f.notifier.Send(notify.End, end.JSON)
}
