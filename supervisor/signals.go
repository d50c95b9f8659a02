package supervisor

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/internal/sys/spawn"
)

// reservedSignal is the calling program's own. gpurun uses it for `cancel`.
const reservedSignal = unix.Signal(40)

func forwardedSignals(withheld []unix.Signal) []unix.Signal {
	return slices.DeleteFunc(sig.Catchable(), func(s unix.Signal) bool { return s == reservedSignal || slices.Contains(withheld, s) })
}

// wasIgnored reports whether the calling process started with s ignored.
func wasIgnored(s unix.Signal) bool { return spawn.Inherited().Ignores(s) }

// handleSignal deals with a signal that the caller has received.
func (c *caller) handleSignal(e sig.Event) {
	c.announceSignal(e.Signal)
	switch s := e.Signal; {
	case s == 0: // a wake-up
	case s == unix.SIGCHLD && !e.Sent:
		c.reapOthers()
	case s == unix.SIGCHLD:
		// A child's own may have merged with it.
		c.reapOthers()
		c.forward(e)
	case s == unix.SIGCONT:
		c.continued(e)
	case isStop(s):
		c.toldToStop(e)
	case s == unix.SIGTERM && !wasIgnored(s):
		c.send(order{Action: actTerminate, Grace: c.job.command.Grace})
	case s == unix.SIGHUP && wasIgnored(s):
		// Under nohup, even a job that installs a handler is spared the hang-up.
	case s == unix.SIGINT && !wasIgnored(s):
		c.interrupted(e)
	default:
		c.forward(e)
	}
}

// announceSignal lets a program that runs jobs in turn know that it is to stop. The
// Cause does not show a signal that finds the job ending already.
func (c *caller) announceSignal(s unix.Signal) {
	endsPrograms := s == unix.SIGTERM || stopsScripts(s)
	if endsPrograms && !wasIgnored(s) {
		c.notify(Event{Kind: Signalled, Signal: s})
	}
}

// forward sends a signal where it would have gone bare: to the job's group if it
// was for the caller's, and otherwise to the top process.
func (c *caller) forward(e sig.Event) {
	toGroup := c.job.witness.Saw(e.Signal)
	// A session's leader alone hears that the terminal has hung up.
	byTerminal := e.FromKernel && isTerminalSignal(e.Signal)
	if toGroup || byTerminal {
		c.signalGroup(e.Signal)
	} else {
		c.send(order{Action: actSignalTop, Signal: e.Signal})
	}
}

// isTerminalSignal reports whether a terminal sends s to its foreground group,
// stops apart.
func isTerminalSignal(s unix.Signal) bool { return stopsScripts(s) || s == unix.SIGWINCH }

func (c *caller) interrupted(e sig.Event) {
	if c.onlyWaiting() {
		c.send(order{Action: actHurry})
		return
	}
	c.forward(e)
	if e.FromKernel {
		c.countCtrlC()
	}
}

// onlyWaiting reports whether a Ctrl-C can only mean "do not wait".
func (c *caller) onlyWaiting() bool { return c.cleaningUp() || c.cause == Killed }

// terminalSignalledJob follows up on a signal that the terminal sent to the job's
// group, and so not to the caller's.
func (c *caller) terminalSignalledJob(s unix.Signal) {
	// A process of the job has touched the terminal from the background.
	if isTerminalStop(s) {
		c.continuedWithTerminal = c.giveJobTerminal()
		return
	}
	if !isTerminalSignal(s) {
		return
	}
	c.announceSignal(s)
	// Bare, the calling script and the pipeline would have had it too.
	c.signalNeighbours(s)
	if s != unix.SIGINT || wasIgnored(s) {
		return
	}
	if c.onlyWaiting() {
		c.send(order{Action: actHurry})
	} else {
		c.countCtrlC()
	}
}

// signalNeighbours signals the rest of the caller's group.
func (c *caller) signalNeighbours(s unix.Signal) {
	sig.Others(s)
	// The witness is among them. Asking makes it forget this one, or the next that is
	// sent to our PID would pass for one to the group.
	if isTerminalSignal(s) {
		c.job.witness.Saw(s)
	}
}

func (c *caller) countCtrlC() {
	switch c.forceQuit.press(c.job.PID()) {
	case pressesToKill - 1:
		c.notify(Event{Kind: Interrupted})
	case pressesToKill:
		c.send(order{Action: actKill})
	}
}
