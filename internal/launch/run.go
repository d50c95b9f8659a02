package launch

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/placement/machine"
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
	cancelled      bool
	// yielded means that it was asked to yield, and that its user did not end it too.
	yielded bool
	yield   yield
	// outOfTime means that none of its time limit is left.
	outOfTime bool
	// oomKills counts what the kernel has killed for lack of memory since the start.
	oomKills func() int
	// explainFailure gives the notes for a job that failed.
	explainFailure func(after placement.Snapshot) []monitor.Note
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
	oomKills := l.CountOOMKills()
	var endingSince time.Time
	var interrupted interruptions
	var watching *monitor.Monitor
	command := r.command(lease)
	command.Notify = func(e supervisor.Event) {
		if e.Kind == supervisor.Ending {
			endingSince = l.Now()
			watching.Ending()
			lease.Ending(e.Deadline.Add(r.VerifyTimeout))
		}
		if e.Kind == supervisor.Signalled {
			interrupted.add(e.Signal, l.Now())
		}
		l.announce(e, r, lease.Grant)
	}
	if err := p.signals.startJob(job, command); err != nil {
		return endedJob{}, err
	}
	lease.OnRenew(func(f *os.File) { _ = job.Hold(f) })
	p.journal.tell(notify.Start, report.Outcome{Job: r.Job, Start: &start})

	began := l.Now()
	onIdle := func() { p.journal.tell(notify.Idle, report.Outcome{Job: r.Job, Start: &start}) }
	watching = monitor.Start(l.monitoring(r, lease, job, p.account, onIdle))
	stopYielding := l.yieldOnDemand(r, lease, job)
	result := job.Wait()
	ended := endedJob{Result: result, top: job.PID(), began: began, lasted: l.Now().Sub(began), explainFailure: watching.ExplainFailure}
	ended.yield = stopYielding()
	ended.yielded = !ended.yield.askedAt.IsZero() && !interrupted.overrule(ended.yield, r.Grace)
	ended.outOfTime = r.TimeLimit > 0 && ended.lasted >= r.timeLeft()
	ended.Findings = watching.Stop()
	ended.cancelled, ended.oomKills = p.signals.wasCancelled(), oomKills
	if endingSince.IsZero() {
		endingSince = l.Now()
		lease.Ending(endingSince.Add(r.VerifyTimeout))
	}
	ended.ranFor = endingSince.Sub(began)

	_, notExecuted := errors.AsType[*supervisor.ExecError](result.Err)
	notForked := result.Err != nil && ended.top == 0
	if notExecuted || notForked {
		return endedJob{}, result.Err
	}
	return ended, nil
}

func (r Request) command(lease Lease) supervisor.Command {
	return supervisor.Command{
		Path: r.Path, Args: r.Command, Env: r.environment(lease.Grant), Marker: machine.JobVariable + "=" + r.ID,
		Grace: r.Grace, KillTimeout: r.VerifyTimeout, TimeLimit: r.timeLeft(),
		WaitChildren: r.WaitChildren, NoForceQuit: r.NoForceQuit,
		Keep: r.Keep, UnlessOpen: cleanup.DevicePath, Device: cleanup.DevicePath, Hold: lease.File(),
	}
}

func (r Request) environment(g machine.Grant) []string {
	env := r.withRestarts(g.Environ(os.Environ(), r.Naming))
	if r.NoPrealloc {
		env = withDefault(env, "TF_FORCE_GPU_ALLOW_GROWTH", "true")
		env = withDefault(env, "XLA_PYTHON_CLIENT_PREALLOCATE", "false")
	}
	return env
}

func withDefault(env []string, name, value string) []string {
	if _, set := os.LookupEnv(name); set {
		return env
	}
	return append(env, name+"="+value)
}

func (l Launcher) monitoring(r Request, lease Lease, job Job, account *account, onIdle func()) monitor.Config {
	_, _, delegated := delegation(r.Command)
	return monitor.Config{
		Job: job, Grant: lease.Grant, Record: lease.Update, Measured: account.update, Log: l.Log,
		Machine: struct {
			Driver
			Ledger
		}{l.Driver, l.Ledger},
		WarmUp: r.WarmUp, MaxMemory: r.MaxMemory, Exclusive: r.wantsIdle(), Delegated: delegated, Learned: r.LearnSize,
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
	case supervisor.EndingLeftover:
		names := text.Tally(e.Names)
		if e.Count > len(e.Names) {
			names += ", ..."
		}
		line := fmt.Sprintf("ending %s (%s)", text.Count(e.Count, "leftover process", "leftover processes"), names)
		l.Log.Info("leftovers", line, ui.Field("count", e.Count), ui.Field("names", e.Names))
	}
}
