package launch

import (
	"errors"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sys/relay"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// An endedJob is a job whose processes are gone, or will not go.
type endedJob struct {
	supervisor.Result
	monitor.Findings
	top   int
	began time.Time
	// ranFor is until it began to end, and lasted until it had.
	ranFor, lasted time.Duration
	// asked means that it was cancelled, or had a signal that ends programs.
	cancelled, asked bool
	// canceller is who cancelled it, unless that was its user.
	canceller string
	// yielded means that it was asked to yield, and that its user did not end it too.
	yielded bool
	yield   yield
	// outOfTime means that none of its time limit is left.
	outOfTime bool
	// output is what became of this attempt's output, for a detached job.
	output relay.Output
	// unseenWork means that its container had processes which gpurun could not follow.
	unseenWork bool
	// oomKills counts what the kernel has killed for lack of memory since the start.
	oomKills func() int
	// explainFailure gives the notes for a job that failed.
	explainFailure func(after placement.Snapshot) []monitor.Note
	company        func(cleanup.Verdict) monitor.Company
}

// run starts the job, and watches it to its end. The error means that it never ran.
func (l Launcher) run(r Request, lease Lease, start report.Start, p parts) (endedJob, error) {
	job, err := p.keeper.get()
	if err != nil {
		return endedJob{}, err
	}
	if err := p.journal.starting(p.signals.beforeJob(), start, job.Keeper()); err != nil {
		return endedJob{}, err
	}
	l.sayStart(r, lease.Grant, start)
	changes := changedNote(p.signals.beforeJob(), r)
	monitor.Say(l.Log, changes)
	job = l.contain(job, r, lease.Grant)
	oomKills := l.CountOOMKills()
	course := &course{l: l, r: r, lease: lease, job: job, limit: newRunningLimit(r)}
	command := r.command(lease, withDefaults(l.environment(r, lease.Grant), l.apptainerVariables(r, lease.Grant)))
	command.Notify = course.hear
	drainOutput, err := l.relayOutput(r, &command)
	if err != nil {
		return endedJob{}, err
	}
	if err := p.signals.startJob(job, command); err != nil {
		drainOutput()
		return endedJob{}, err
	}
	defer passRenewals(lease, job)()

	ended := course.follow(start, p)
	ended.Notes = append(changes, ended.Notes...)
	ended.oomKills = oomKills
	ended.output = drainOutput()
	ended.unseenWork = leftUnseenWork(job)
	if ended.neverRan() {
		return endedJob{}, ended.Err
	}
	return ended, nil
}

func (job endedJob) neverRan() bool {
	_, notExecuted := errors.AsType[*supervisor.ExecError](job.Err)
	notForked := job.Err != nil && job.top == 0
	return notExecuted || notForked
}

func (r Request) command(lease Lease, env []string) supervisor.Command {
	return supervisor.Command{
		Path: r.Path, Args: r.Command, Env: env, Marker: machine.JobVariable + "=" + r.ID,
		Grace: r.Grace, KillTimeout: r.VerifyTimeout, TimeLimit: r.timeLeft(),
		WaitChildren: r.WaitChildren, WarmUp: r.backgroundWarmUp(), NoForceQuit: r.NoForceQuit,
		Keep: r.Keep, UnlessOpen: cleanup.DevicePath, Device: cleanup.DevicePath, Hold: lease.File(),
	}
}

func (l Launcher) monitoring(r Request, lease Lease, job Job, account *account, onIdle func()) monitor.Config {
	_, _, delegated := delegation(r.Command)
	return monitor.Config{
		Job: job, Grant: lease.Grant, Record: lease.Update, Measured: account.update, Log: l.Log,
		Machine: struct {
			Driver
			Ledger
		}{l.Driver, l.Ledger},
		WarmUp: r.WarmUp, MaxMemory: r.MaxMemory, Exclusive: r.WantsIdle(), Delegated: delegated, Learned: r.LearnSize,
		IdleLimits: idleLimits(r, lease), OnIdle: onIdle,
	}
}

// announce tells of what the supervisor does.
func (l Launcher) announce(e supervisor.Event, r Request, g machine.Grant) {
	switch e.Kind {
	case supervisor.Suspended:
		if len(g.GPUs) > 0 {
			l.Log.Warn("suspended", "the job is suspended, and its memory on "+placement.Describe(g.GPUs...)+" stays held")
		}
	case supervisor.Interrupted:
		l.Log.Warn("interrupted", "press Ctrl-C once more to kill the job")
	case supervisor.TimeUp:
		line := "ending the job: it has run for its time limit of " + text.Duration(r.TimeLimit)
		l.Log.Warn("time-limit", line, ui.Field("limit_seconds", r.TimeLimit.Seconds()))
	case supervisor.KeeperLost:
		l.Log.Warn("keeper", "ending the job: its keeper process was killed")
	case supervisor.EndingLeftover, supervisor.AwaitingBackground, supervisor.NoWorkBegan:
		l.announceLeftovers(e, r)
	}
}
