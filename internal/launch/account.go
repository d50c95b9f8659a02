package launch

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/usage"
	"github.com/gpurun/gpurun/placement"
)

// Accounts record a job's use for all users to read, as *usage.Recorder does. Only
// Flush may wait.
type Accounts interface {
	Progress(usage.Run)
	Finish(usage.Run)
	Flush(context.Context) error
}

// An account is the record of one lease.
type account struct {
	accounts Accounts
	now      func() time.Time
	opened   usage.Run
	// uses belongs to the monitor while that runs.
	uses []monitor.Use
}

// openAccount starts to charge for a lease that has just been granted.
func (l Launcher) openAccount(r Request, lease Lease, start report.Start) *account {
	run := usage.Run{
		ID: r.ID, Start: l.Now(), Waited: start.Waited, Nested: l.isNested(),
		EndedBy: usage.Running, ExitCode: placement.Unknown, Borrowed: r.Preemptible, Restarts: r.Earlier.Runs,
	}
	for i, g := range lease.GPUs {
		run.Cards = append(run.Cards, usage.NewCard(g, lease.Shares[i].Reserved, r.WantsIdle()))
	}
	return &account{accounts: l.Accounts, now: l.Now, opened: run}
}

// isNested reports whether another job of the user launched this one. The variable
// alone may be left from one that has ended, in a tmux server say.
func (l Launcher) isNested() bool {
	outer := os.Getenv(machine.JobVariable)
	if outer == "" {
		return false
	}
	claims, _ := l.Ledger.Claims(placement.Snapshot{})
	return slices.ContainsFunc(claims, func(c placement.Claim) bool { return c.ID == outer && c.User == os.Geteuid() && !c.Abandoned })
}

// update takes the monitor's latest figures.
func (a *account) update(uses []monitor.Use) {
	a.uses = uses
	a.accounts.Progress(a.soFar())
}

// close records a job that has run, as its lease is about to be released.
func (a *account) close(o report.Outcome) {
	if len(a.opened.Cards) == 0 {
		return
	}
	run := a.soFar()
	run.EndedBy, run.ExitCode = string(o.Run.EndedBy), report.Code(o.Status())
	a.accounts.Finish(run)
}

func (a *account) soFar() usage.Run {
	run := a.opened
	// The time that has passed is right even if the clock has been set.
	run.End = run.Start.Add(a.now().Sub(run.Start))
	run.Cards = slices.Clone(run.Cards)
	for i, use := range a.uses {
		run.Cards[i].Peak, run.Cards[i].Utilization = use.Peak, use.Utilization
	}
	return run
}

// settleAccounts gives the last record a moment. That never fails the job.
func (l Launcher) settleAccounts(o report.Outcome) {
	if err := l.Accounts.Flush(context.Background()); err != nil {
		l.Log.Debug("accounts", "this run is not in the accounts: "+err.Error(), o.Values()...)
	}
}
