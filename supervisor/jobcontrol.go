package supervisor

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

// A stop that no SIGCONT follows within this time was dropped by the kernel.
const continueLag = 500 * time.Millisecond

// jobControl makes two process groups, the caller's and the job's, look like one
// to the user's shell: they stop and go on together, and share the terminal.
type jobControl struct {
	jobWantsTerminal      bool        // it gets the terminal whenever we are in the foreground
	passedStop            bool        // we were told to stop, and wait for the job to do so first
	groupStop             bool        // the job's whole group was told to stop, and not by us
	continuedWithTerminal bool        // the job asked for the terminal, got it, and has had SIGCONT
	deferred              []sig.Event // signals that arrived around a stop
}

// toldToStop handles SIGTSTP, SIGTTIN and SIGTTOU for the caller. Even one for its
// PID stops the job's whole group: below a stopped script the trainer would run on,
// while the user is told that the job is suspended.
func (c *caller) toldToStop(e sig.Event) {
	// A neighbour in our group, such as a pager, has touched the terminal.
	if isTerminalStop(e.Signal) && e.FromKernel {
		c.tty.reclaim(c.job.PID(), unix.Getpgrp())
		if c.tty.isOurs() {
			c.jobWantsTerminal = false
			c.signalNeighbours(unix.SIGCONT)
			return
		}
	}
	c.passedStop = true
	c.signalGroup(e.Signal)
}

// giveJobTerminal serves a job that touched the terminal, if it is ours to give.
func (c *caller) giveJobTerminal() bool {
	if c.tty.isOurs() || c.tty.isWithSibling() {
		c.tty.saveModes()
		c.tty.give(c.job.PID())
	}
	if c.tty.foreground() != c.job.PID() {
		return false
	}
	c.jobWantsTerminal, c.groupStop = true, false
	c.signalGroup(unix.SIGCONT)
	return true
}

// returnJobTerminal is for after a stop.
func (c *caller) returnJobTerminal() {
	if c.jobWantsTerminal && !c.cleaningUp() && c.tty.isOurs() {
		c.tty.give(c.job.PID())
	}
}

func (c *caller) takeTerminalBack() {
	c.tty.reclaim(c.job.PID(), unix.Getpgrp())
	// A shell inside the job may have left it with a group that has died.
	if c.jobWantsTerminal && c.tty.isDeserted() {
		c.tty.give(unix.Getpgrp())
	}
}

// jobStopped decides whether the caller stops too.
func (c *caller) jobStopped(by unix.Signal) {
	continued, groupStop := c.continuedWithTerminal, c.groupStop
	c.continuedWithTerminal, c.groupStop = false, false
	if c.topHasGoneOn() {
		return
	}
	if c.passedStop {
		c.stopWithJob(by, false) // our group has had its stop
		return
	}
	if isTerminalStop(by) {
		// A second SIGCONT could cancel a Ctrl-Z that comes right after the first.
		if continued {
			return
		}
		gotTerminal := c.giveJobTerminal()
		if gotTerminal {
			return
		}
	}
	// Bare, the job's group would be ours, so a stop for all of it is for ours too.
	wholeGroup := groupStop || isTerminalStop(by)
	shellWouldSee := c.tty != nil && wholeGroup
	// Otherwise someone stopped the job by its PID, and will continue it that way.
	if shellWouldSee || c.tty.isWithJob(c.job.PID()) {
		c.stopWithJob(by, wholeGroup)
	}
}

// topHasGoneOn reports whether the news of a stop is old.
func (c *caller) topHasGoneOn() bool {
	if c.status != nil || !proc.Usable() {
		return false
	}
	top, _ := proc.ReadStat(c.job.PID())
	return !top.Stopped()
}

// stopWithJob stops the caller, so that its shell sees a stopped job. Should the
// job go on meanwhile, the keeper wakes us until we have heard of it.
func (c *caller) stopWithJob(by unix.Signal, withNeighbours bool) {
	own := by
	if !isTerminalStop(by) {
		own = unix.SIGTSTP
		c.notify(Event{Kind: Suspended})
	}
	// If the SIGCONT has come already, no other would end our stop.
	c.deferred = append(c.deferred, c.signals.Pending()...)
	if slices.ContainsFunc(c.deferred, c.isResume) {
		return
	}
	c.takeTerminalBack()
	if withNeighbours {
		sig.StopGroup(own)
	} else {
		sig.Stop(own)
	}
	c.passedStop = false
	wasContinued := c.awaitContinue()
	if !wasContinued {
		c.undoStop(by)
	}
}

// undoStop is for a caller whose group is an orphan, which no shell would ever
// continue. Bare, only SIGSTOP would have stopped the job, and a read would have
// failed with EIO.
func (c *caller) undoStop(by unix.Signal) {
	if isTerminalStop(by) {
		c.send(order{Action: actLeaveSession})
	}
	c.returnJobTerminal()
	if by != unix.SIGSTOP {
		c.signalGroup(unix.SIGCONT)
	}
}

// awaitContinue tells a stop that has ended from one that the kernel dropped.
func (c *caller) awaitContinue() bool {
	deadline := time.Now().Add(continueLag)
	for time.Now().Before(deadline) {
		wire.Await(deadline, c.signals.FD)
		events := c.signals.Pending()
		c.deferred = append(c.deferred, events...)
		if slices.ContainsFunc(events, func(e sig.Event) bool { return e.Signal == unix.SIGCONT }) {
			return true
		}
	}
	return false
}

// isResume reports whether e is meant for the job as well. The keeper only wakes
// us, when someone else has continued the job.
func (c *caller) isResume(e sig.Event) bool {
	return e.Signal == unix.SIGCONT && e.Sender != c.job.keeper.PID
}

func (c *caller) continued(e sig.Event) {
	c.returnJobTerminal()
	if c.isResume(e) {
		c.passedStop = false
		c.signalGroup(unix.SIGCONT)
	}
}
