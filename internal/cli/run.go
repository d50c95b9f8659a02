package cli

import (
	"context"
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	watch "github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// A run is one launch, with or without a job.
type run struct {
	settings
	id         string
	arrived    time.Time
	path       string // of the program
	driver     driver.Client
	ledger     ledger.Ledger
	interrupts *interrupts
	past       *past
	report     report

	// Set by place.
	job    *supervisor.Job
	target target
	before placement.Snapshot
	choice placement.Choice
	claim  *ledger.Claim
}

// launch runs a job, or only chooses. A usage error still gets its report.
func launch(s settings, usageErr error) exit {
	r := &run{settings: s, id: ledger.NewID(), arrived: time.Now(), ledger: ledger.Ledger{Path: ledger.DefaultPath()}}
	r.driver.Timeout, r.report, log.Job = r.driverTimeout, newReport(r.id), r.id
	if usageErr != nil {
		return r.conclude(exitError, usageErr)
	}
	defer r.close()
	if len(r.command) == 0 {
		return r.chooseOnly()
	}
	return r.conclude(r.runJob())
}

// runJob is the life of a job.
func (r *run) runJob() (exit, error) {
	var err error
	if r.path, err = findProgram(r.command[0]); err != nil {
		if errors.Is(err, os.ErrNotExist) && looksLikeValue(r.command[0]) {
			failEval()
		}
		return 0, err
	}
	if err := checkReport(r.settings.report); err != nil {
		r.settings.report = ""
		return 0, err
	}
	ctx := r.prepare()
	if err := r.place(ctx); err != nil {
		return 0, err
	}
	if err := r.start(ctx); err != nil {
		return 0, err
	}

	began := time.Now()
	monitor := r.monitor()
	result := r.job.Wait()
	lasted := time.Since(began)
	ctx = r.interrupts.jobEnded()
	monitor.stop()

	verdict := r.verify(ctx, result, monitor)
	r.release(result)
	r.qualify(&verdict, result, monitor.watcher.Touched)
	return r.sumUp(ending{began, lasted, result, verdict, monitor})
}

// prepare starts the driver, which is the slow part, and does the rest meanwhile.
func (r *run) prepare() context.Context {
	_ = r.driver.Start() // Read tries again, and reports the error
	// Fewer Ps mean fewer threads, which count against the user's process limit.
	runtime.GOMAXPROCS(1)
	var ctx context.Context
	r.interrupts, ctx = catchInterrupts()
	if len(r.command) > 0 {
		r.past = openPast(r.command)
	}
	return ctx
}

func (r *run) start(ctx context.Context) error {
	command := supervisor.Command{
		Path: r.path, Args: r.command, Env: r.environment(), Marker: jobVariable + "=" + r.id,
		Grace: r.grace, KillTimeout: r.verifyTimeout, TimeLimit: r.timeLimit, WaitChildren: r.waitChildren,
		Keep: r.keep, UnlessOpen: cleanup.DevicePath, Notify: r.announce,
	}
	if r.claim != nil {
		command.Hold = r.claim.File
	}
	r.report.place(r.choice, time.Since(r.arrived))
	r.sayStart()
	return r.interrupts.start(ctx, r.job, command)
}

func (r *run) verify(ctx context.Context, result supervisor.Result, m *monitor) cleanup.Verdict {
	check := m.check(result)
	if len(r.choice.GPUs) == 0 {
		return check.Judge(placement.Snapshot{})
	}
	if result.Hurried {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer time.AfterFunc(time.Second, cancel).Stop()
	}
	timeout := r.verifyTimeout
	if len(result.Survivors) > 0 || result.Outrun {
		timeout = 0 // spent on waiting for them
	}
	slow := time.AfterFunc(2*time.Second, func() { log.Info("verifying", "waiting for the GPU memory to come back; Ctrl-C skips this") })
	defer slow.Stop()

	query := driver.Query{Depth: driver.Use, Focus: check.GPUs}
	return check.Verify(ctx, timeout, func(ctx context.Context) (placement.Snapshot, error) {
		reading, err := r.driver.Read(ctx, query)
		// Perhaps it was another GPU that brought the library down.
		for _, uuid := range check.GPUs {
			if g, ok := r.before.Find(uuid); ok && err != nil {
				query.Only = append(query.Only, g.Index)
			}
		}
		return reading.Snapshot, err
	})
}

// release gives up the claim, and wakes the waiters that now fit.
func (r *run) release(result supervisor.Result) {
	if r.claim == nil {
		return
	}
	if len(result.Survivors) > 0 {
		r.claim.Abandon(ids(result.Survivors))
	} else {
		r.claim.Release()
	}
	r.claim = nil
	if r.ledger.HasQueue() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if reading, err := r.driver.Read(ctx, driver.Query{}); err == nil {
			r.ledger.Dispatch(reading.Snapshot)
		}
	}
	r.driver.Stop()
}

// An ending is all that is known of a job that has run.
type ending struct {
	began   time.Time
	lasted  time.Duration
	result  supervisor.Result
	verdict cleanup.Verdict
	monitor *monitor
}

func (r *run) sumUp(e ending) (exit, error) {
	if failed, ok := errors.AsType[*supervisor.ExecError](e.result.Err); ok {
		return 0, failed
	}
	status := e.result.Status
	switch {
	case e.result.Cause == supervisor.TimedOut || e.monitor.overLimit:
		status = exitLimit
	case e.verdict.Outcome == cleanup.Held && status == exitOK:
		status = exitHeld
	// Under --wait-children the top process may have succeeded long before.
	case e.result.Cause == supervisor.Killed && status == exitOK && e.result.Err == nil:
		status = exit(syscall.SIGINT)
	case e.result.Err != nil:
		return 0, e.result.Err
	case failedByItself(e.result):
		sayNotes(e.monitor.watcher.Failed(e.verdict.After, e.monitor.whose))
	}
	r.report.end(e)
	r.sayEnd(e)
	r.past.add(r.report, e.began, code(status))
	return status, nil
}

// conclude reports an error, if there is one, and writes the report.
func (r *run) conclude(status exit, err error) exit {
	if err != nil {
		status, r.report.Error = fail(err), new(err.Error())
	}
	if err := r.report.write(r.settings.report, status); err != nil {
		log.Warn("report", err.Error())
	}
	return status
}

func (r *run) close() {
	r.driver.Stop()
	r.release(supervisor.Result{})
	r.dropKeeper()
	r.driver.Close()
}

func (r *run) dropKeeper() {
	if r.job != nil {
		r.job.Close()
		r.job = nil
	}
}

func sayNotes(notes []watch.Note) {
	for _, n := range notes {
		log.Warn(string(n.Kind), "note: "+n.Text)
	}
}

func ids(processes []supervisor.Process) []supervisor.ProcessID {
	list := make([]supervisor.ProcessID, len(processes))
	for i, p := range processes {
		list[i] = p.ID
	}
	return list
}

func isProgram(name string) bool {
	_, err := supervisor.LookPath(name)
	return !errors.Is(err, os.ErrNotExist)
}
