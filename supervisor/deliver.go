package supervisor

import (
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// stopsScripts reports whether s is a signal that people stop a script with.
func stopsScripts(s unix.Signal) bool {
	return s == unix.SIGINT || s == unix.SIGHUP || s == unix.SIGQUIT
}

// signalTop passes on a signal that was sent to the caller's PID.
func (t *tree) signalTop(s unix.Signal) {
	switch {
	case t.topGone && stopsScripts(s):
		t.signalGroup(s)
	case t.topGone: // nobody is left to hear it
	case stopsScripts(s) && t.topIsShell():
		t.signalScript(s)
	default:
		_ = unix.Kill(t.top, s)
	}
}

func (t *tree) topIsShell() bool {
	top, err := proc.ReadStat(t.top)
	return err == nil && isShell(top)
}

func (t *tree) signalScript(s unix.Signal) {
	for _, root := range t.snapshot().roots {
		if root.PID == t.top {
			sendTogether(throughShells(root, s), s)
		}
	}
}

// sendTogether signals a script and its commands as if at one instant. bash goes on
// with a script unless its commands died of the SIGINT, and a stage of a pipeline
// might first see its neighbour's end, and exit. So those stages are stopped meanwhile.
func sendTogether(targets []*member, s unix.Signal) {
	var stopped []*member
	for _, m := range targets {
		wouldDie := m.shell == scriptShell || !m.listens(s)
		hasSiblings := m.parent != nil && len(m.parent.children) > 1
		if wouldDie && hasSiblings && !m.Stopped() {
			send(m, unix.SIGSTOP)
			stopped = append(stopped, m)
		}
	}
	for _, m := range targets {
		send(m, s)
	}
	for _, m := range stopped {
		send(m, unix.SIGCONT)
	}
}

// passToGroup passes on a signal that was sent to the caller's group.
func (t *tree) passToGroup(s unix.Signal) {
	// The caller runs, so it need not hear that the job does.
	if s == unix.SIGCONT {
		t.stops.reported = false
	}
	// Leftovers must not spend their grace stopped.
	wouldStopLeftovers := isStop(s) && t.topGone && t.grace.begun()
	if !wouldStopLeftovers {
		t.signalGroup(s)
	}
	t.stops.groupSignalled(s)
}

func (t *tree) signalGroup(s unix.Signal) {
	// The job never started, and kill(0) would mean our own group.
	if t.top == 0 {
		return
	}
	if s == unix.SIGCONT {
		t.continueGroup()
		return
	}
	// The group's number is safe from reuse only while its leader is unreaped.
	if !t.topGone {
		_ = unix.Kill(-t.top, s)
		return
	}
	for _, p := range t.everyone() {
		if t.inGroup(p) {
			_ = p.Signal(s)
		}
	}
}

// continueGroup is for kept processes too, which stop with the group, but not for a
// shell that we have paused.
func (t *tree) continueGroup() {
	t.rejoinGroup()
	// The keeper's own membership also keeps the number from being reused.
	numberIsSafe := !t.topGone || unix.Getpgrp() == t.top
	if numberIsSafe && len(t.grace.paused) == 0 {
		_ = unix.Kill(-t.top, unix.SIGCONT)
		return
	}
	for _, p := range t.everyoneAndKept() {
		if t.inGroup(p) && !t.grace.paused[p.PID] {
			_ = p.Signal(unix.SIGCONT)
		}
	}
}
