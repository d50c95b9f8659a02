// Package launch is a job's life: acquire a lease, run, verify, release.
package launch

import (
	"context"
	"errors"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/report/history"
)

// Run launches a job, and tells of its outcome in every form that was asked for.
func (l Launcher) Run(r Request) report.Outcome {
	signals := watchSignals(l.Signals)
	defer signals.stop()
	past := l.History(r.Command)
	keeper := &keeper{start: l.NewJob}

	outcome := report.Outcome{ID: r.ID, Err: r.Report.Prepare(signals.beforeJob())}
	if outcome.Err == nil {
		outcome = l.live(r, keeper, past, signals)
	} else if !signals.askedToEnd() {
		r.Report = "" // it has failed once, and that is being said
	}
	outcome.Say(l.Log)
	l.remember(outcome, past)

	ctx := signals.afterOutcome(outcome)
	l.writeReport(ctx, r, outcome)
	keeper.close()
	l.Driver.Close()
	l.Log.AwaitTerminal(ctx)
	return outcome
}

// live is the life of a job.
func (l Launcher) live(r Request, keeper *keeper, past History, signals *signals) report.Outcome {
	arrived := l.Now()
	r, lease, err := l.acquire(signals.beforeJob(), r, keeper, past)
	if err != nil {
		return report.Outcome{ID: r.ID, Err: err}
	}
	defer lease.Release()

	start := report.Start{Choice: lease.Choice, Waited: l.Now().Sub(arrived)}
	l.sayStart(r, lease.Grant, start)
	ended, err := l.run(r, lease, keeper, signals)
	if err != nil {
		return report.Outcome{ID: r.ID, Err: err, Start: &start}
	}

	verdict := l.verify(signals.afterJob(), r, lease.Grant, ended)
	lease.Release(ids(ended.Survivors)...)
	run := ended.summary(r, verdict, l.Log.Quiet)
	return report.Outcome{ID: r.ID, Err: ended.Err, Start: &start, Run: &run}
}

// Choose is a launch with no job. It returns the CUDA variables, as NAME=value.
func (l Launcher) Choose(r Request) ([]string, error) {
	signals := watchSignals(l.Signals)
	defer signals.stop()
	defer l.Driver.Close()
	arrived := l.Now()
	lease, err := l.reserve(signals.beforeJob(), r, &keeper{})
	if err != nil {
		return nil, err
	}
	l.sayStart(r, lease.Grant, report.Start{Choice: lease.Choice, Waited: l.Now().Sub(arrived)})
	return lease.CUDAVariables(r.Naming), nil
}

// Refuse tells of a request that was wrong, as Run would of one that failed.
func (l Launcher) Refuse(r Request, err error) report.Outcome {
	signals := watchSignals(l.Signals)
	defer signals.stop()
	outcome := report.Outcome{ID: r.ID, Err: err}
	outcome.Say(l.Log)
	l.writeReport(signals.afterOutcome(outcome), r, outcome)
	return outcome
}

func (l Launcher) writeReport(ctx context.Context, r Request, o report.Outcome) {
	if err := r.Report.Write(ctx, o); err != nil {
		l.Log.Warn("report", err.Error(), o.Values()...)
	}
}

// remember adds a job that has run to the history. That never fails the job.
func (l Launcher) remember(o report.Outcome, past History) {
	if o.Run == nil {
		return
	}
	err := past.Add(context.Background(), o.Entry())
	if err != nil && !errors.Is(err, history.ErrOff) {
		l.Log.Debug("history", "this run is not in the history: "+err.Error(), o.Values()...)
	}
}
