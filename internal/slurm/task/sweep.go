package task

import (
	"context"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
)

// An array has no feeder, so its first task tells of the sweep's start, and its last of the end.

func (t *Task) tellSweepStart() {
	if t.stored.IsFeed && t.stored.Notify != "" && t.store.IsFirst(t.stored.ID, string(notify.Start)) {
		plan, _ := t.store.Plan(t.stored.ID)
		t.notifier.Send(notify.Start, t.sweepReport(plan, nil, nil).JSON)
	}
}

func (t *Task) tellSweepEnd(log *ui.Log) {
	if !t.stored.IsFeed {
		return
	}
	ctx := context.Background()
	defer t.notifier.Wait(ctx)
	plan, _ := t.store.Plan(t.stored.ID)
	file := report.File(t.stored.Report)
	if plan.Table.IsIn(t.stored.Report) {
		file = "" // each run has its own
	}
	over := t.store.CloseFeed(t.stored.ID)
	isWanted := t.stored.Notify != "" || file != ""
	if !over || !isWanted || !t.store.IsFirst(t.stored.ID, string(notify.End)) {
		return
	}
	all, err := t.store.Load()
	runs := all.Jobs.Where(func(j *job.Job) bool { return job.FeedOf(j.ID) == t.stored.ID })
	if err == nil {
		err = jobs.Failure(ctx, t.store, runs)
	}
	end := t.sweepReport(plan, runs, err)
	if err := file.Write(ctx, end.JSON); err != nil {
		log.Warn("report", err.Error())
	}
	t.notifier.Send(notify.End, end.JSON)
}

func (t *Task) sweepReport(plan job.Plan, ended job.List, err error) report.Sweep {
	return report.Sweep{Outcome: report.Outcome{Job: report.Job{Submission: t.stored, Queued: plan.Queued}, Err: err}, Runs: plan.Len(), Ended: ended}
}
