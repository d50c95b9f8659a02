// Package launch is a job's life: acquire a lease, run, verify, release.
package launch

import (
	"cmp"
	"context"

	"github.com/gpurun/gpurun/internal/mend"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
)

// Run launches a job, and tells of its outcome in every form that was asked for.
func (l Launcher) Run(r Request) report.Outcome {
	r.Queued = cmp.Or(r.Row.Queued, l.Now())
	p := parts{signals: l.watchSignals(r), keeper: &keeper{start: l.NewJob}, journal: l.newJournal(r), aside: new(Aside)}
	defer p.signals.stop()
	if err := r.reportFile().Prepare(p.signals.beforeJob()); err != nil {
		return l.refuseReport(r, p.signals, err)
	}

	r.Files = filesOf(p.signals.beforeJob(), r)
	p.steering = l.newSteering(r, p.journal)
	outcome, claim := l.liveToTheEnd(r, p)
	storeErr := p.journal.store(outcome)
	claim.Release(survivors(outcome)...)
	p.steering.Close()
	outcome.Say(l.Log)

	ctx := p.signals.afterOutcome(outcome)
	l.writeReport(ctx, r, outcome)
	p.journal.close(ctx, outcome, storeErr)
	p.keeper.close()
	l.Driver.Close()
	l.settleAccounts(outcome)
	l.Notifier.Wait(ctx)
	l.Log.AwaitTerminal(ctx)
	return outcome
}

// parts are what one launch has for itself.
type parts struct {
	signals  *signals
	keeper   *keeper
	journal  *journal
	steering *steering
	aside    *Aside   // of a job with no GPU, which keeps it between attempts
	account  *account // of the current lease
}

// live is one attempt of a job, up to the release of its GPUs.
func (l Launcher) live(r Request, p parts) (report.Outcome, mend.Ending, Claim) {
	r, lease, err := l.acquire(p.signals.beforeJob(), r, p)
	if err != nil {
		return report.Outcome{Job: r.Job, Err: err}, notStarted, noClaim()
	}

	start := report.Start{Choice: lease.Choice, Waited: l.Now().Sub(r.Queued)}
	p.account = l.openAccount(r, lease, start)
	ended, err := l.run(r, lease, start, p)
	if err != nil {
		return report.Outcome{Job: r.Job, Err: err, Start: &start}, notStarted, lease
	}

	ctx := p.signals.afterJob()
	verdict := l.verify(ctx, r, lease.Grant, ended)
	ending := l.examine(ctx, r, lease.Grant, ended, verdict)
	run := l.summary(r, ended, verdict, ending.Why())
	l.reportHealth(r, lease.Grant, ended.began, ending)
	outcome := report.Outcome{Job: r.Job, Err: ended.Err, Start: &start, Run: &run}
	p.account.close(outcome)
	return outcome, ending, lease
}

// Choose is a launch with no job. It returns the CUDA variables, as NAME=value.
func (l Launcher) Choose(r Request) ([]string, error) {
	r.Queued = l.Now()
	p := parts{signals: l.watchSignals(r), keeper: &keeper{}}
	defer p.signals.stop()
	defer l.Driver.Close()
	lease, err := l.reserve(p.signals.beforeJob(), r, p, r.reservation())
	if err != nil {
		return nil, err
	}
	l.sayStart(r, lease.Grant, report.Start{Choice: lease.Choice, Waited: l.Now().Sub(r.Queued)})
	return lease.CUDAVariables(r.naming()), nil
}

// Refuse tells of a request that was wrong, as Run would of one that failed.
func (l Launcher) Refuse(r Request, err error) report.Outcome {
	signals := l.watchSignals(r)
	defer signals.stop()
	return l.refuse(r, signals, err)
}

func (l Launcher) refuse(r Request, signals *signals, err error) report.Outcome {
	outcome := report.Outcome{Job: r.Job, Err: err}
	outcome.Say(l.Log)
	ctx := signals.afterOutcome(outcome)
	if run, is := outcome.NamedRefusal(); is {
		l.History(r.Submission).AddRefusal(ctx, run)
	}
	l.writeReport(ctx, r, outcome)
	l.Notifier.Send(notify.End, outcome.JSON)
	l.Notifier.Wait(ctx)
	return outcome
}

// refuseReport tries the report again only if it was a signal that got in its way.
func (l Launcher) refuseReport(r Request, signals *signals, err error) report.Outcome {
	if !signals.askedToEnd() {
		r.Report = ""
	}
	return l.refuse(r, signals, err)
}

func (l Launcher) writeReport(ctx context.Context, r Request, o report.Outcome) {
	if err := r.reportFile().Write(ctx, o.JSON); err != nil {
		l.Log.Warn("report", err.Error(), o.Values()...)
	}
}
