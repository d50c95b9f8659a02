package supervisor

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

const (
	// terminateRequest is no signal: unlike SIGTERM it cannot be ignored.
	terminateRequest unix.Signal = -1

	// A stop that no SIGCONT follows within this time was dropped by the kernel.
	continueLag = 500 * time.Millisecond
)

var callerSignals = []unix.Signal{
	unix.SIGCHLD, unix.SIGTERM, unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGWINCH,
	unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT,
	unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT, unix.SIGXCPU, unix.SIGPWR,
}

// control is the state of job control.
type control struct {
	wantsTerminal bool        // the job gets the terminal whenever we are in the foreground
	passedStop    bool        // we were told to stop, and wait for the job to do so first
	groupStop     bool        // the job's whole group was told to stop, and not by us
	served        bool        // the job has been continued after asking for the terminal
	deferred      []sig.Event // arrived around a stop
}

func (j *Job) handle(e sig.Event) {
	ignored := e.Signal > 0 && spawn.Inherited().Ignores(e.Signal)
	switch s := e.Signal; {
	case s == unix.SIGCHLD:
		j.reapOthers()
	case s == 0: // a wake-up
	case s == terminateRequest || s == unix.SIGTERM && !ignored:
		j.order(actTerminate, 0)
	case s == unix.SIGHUP && ignored:
		// Under nohup, even a job that installs a handler is spared the hang-up.
	case s == unix.SIGINT && !ignored:
		if !j.interrupted(e.Terminal) {
			j.order(actSignalGroup, s)
		}
	case s == unix.SIGINT || s == unix.SIGQUIT || s == unix.SIGHUP || s == unix.SIGWINCH:
		j.order(actSignalGroup, s)
	case s == unix.SIGCONT:
		j.continued(e)
	case (s == unix.SIGTTIN || s == unix.SIGTTOU) && e.Terminal && j.neighbourGetsTerminal():
	case s == unix.SIGTSTP || s == unix.SIGTTIN || s == unix.SIGTTOU:
		j.passedStop = true
		j.order(actSignalGroup, s)
	default:
		j.order(actSignalTop, s)
	}
}

// terminalSignalled follows up on a signal that the terminal sent to the job.
func (j *Job) terminalSignalled(s unix.Signal) {
	switch s {
	case unix.SIGINT, unix.SIGQUIT:
		// The script that called us would have had it too, and must stop.
		sig.Others(s)
		if s == unix.SIGINT && !spawn.Inherited().Ignores(s) {
			j.interrupted(true)
		}
	case unix.SIGTTIN, unix.SIGTTOU:
		j.served = j.jobGetsTerminal()
	}
}

func (j *Job) cleaningUp() bool {
	return j.status != nil && (!j.command.WaitChildren || !j.killAt.IsZero())
}

// jobGetsTerminal serves a job that touched the terminal, if it is ours to give.
func (j *Job) jobGetsTerminal() bool {
	if j.tty.ours() || j.tty.withSibling() {
		j.tty.saveModes()
		j.tty.give(j.PID())
	}
	if j.tty.foreground() != j.PID() {
		return false
	}
	j.wantsTerminal, j.groupStop = true, false
	j.order(actSignalGroup, unix.SIGCONT)
	return true
}

// neighbourGetsTerminal serves a pager in our pipeline.
func (j *Job) neighbourGetsTerminal() bool {
	if !j.tty.reclaim(j.PID(), unix.Getpgrp()) && !j.tty.ours() {
		return false
	}
	j.wantsTerminal = false
	sig.Others(unix.SIGCONT)
	return true
}

func (j *Job) takeTerminalBack() {
	if !j.tty.reclaim(j.PID(), unix.Getpgrp()) && j.wantsTerminal && j.tty.deserted() {
		j.tty.give(unix.Getpgrp())
	}
}

// jobStopped stops the caller too, so that its shell sees a stopped job. Should
// the job go on meanwhile, the keeper wakes us until we have heard of it.
func (j *Job) jobStopped(s unix.Signal) {
	forTerminal := s == unix.SIGTTIN || s == unix.SIGTTOU
	served, groupStop := j.served, j.groupStop
	j.served, j.groupStop = false, false
	if top, _ := proc.ReadStat(j.PID()); j.status == nil && proc.Usable() && !top.Stopped() {
		return // old news
	}
	// A second SIGCONT could cancel a Ctrl-Z that comes right after the first.
	if forTerminal && !j.passedStop && (served || j.jobGetsTerminal()) {
		return
	}
	// Whoever stops the job by its PID will continue it the same way.
	if !j.passedStop && !j.tty.withJob(j.PID()) && (j.tty == nil || !groupStop && !forTerminal) {
		return
	}
	own := s
	if !forTerminal {
		own = unix.SIGTSTP
		j.notify(Event{Kind: Suspended})
	}
	j.deferred = append(j.deferred, j.signals.Pending()...)
	if slices.ContainsFunc(j.deferred, j.isResume) {
		return
	}
	j.takeTerminalBack()
	// Bare, the job's group would be ours. A stop that we passed on has been there.
	if !j.passedStop && (groupStop || forTerminal) {
		sig.Others(own)
	}
	sig.Stop(own)
	j.passedStop = false
	if j.awaitContinue() {
		return
	}
	// Our group is an orphan, so no shell would ever continue it. Bare, only
	// SIGSTOP would have stopped the job, and a read would have failed with EIO.
	if forTerminal {
		j.order(actLeaveSession, 0)
	}
	if j.returnTerminal(); s != unix.SIGSTOP {
		j.order(actSignalGroup, unix.SIGCONT)
	}
}

func (j *Job) isResume(e sig.Event) bool {
	return e.Signal == unix.SIGCONT && e.Sender != j.keeper.PID
}

func (j *Job) awaitContinue() bool {
	for deadline := time.Now().Add(continueLag); time.Now().Before(deadline); {
		wire.Await(deadline, j.signals.FD)
		events := j.signals.Pending()
		j.deferred = append(j.deferred, events...)
		if slices.ContainsFunc(events, func(e sig.Event) bool { return e.Signal == unix.SIGCONT }) {
			return true
		}
	}
	return false
}

func (j *Job) continued(e sig.Event) {
	// The keeper only wakes us, when someone else has continued the job.
	if j.returnTerminal(); j.isResume(e) {
		j.passedStop = false
		j.order(actSignalGroup, unix.SIGCONT)
	}
}

func (j *Job) returnTerminal() {
	if j.wantsTerminal && !j.cleaningUp() && j.tty.ours() {
		j.tty.give(j.PID())
	}
}
