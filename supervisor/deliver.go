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
	case t.topGone:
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
		if root.PID != t.top {
			continue
		}
		for _, target := range throughShells(root, s) {
			send(target, s)
		}
	}
}

// passToGroup passes on a signal that was sent to the caller's group.
func (t *tree) passToGroup(s unix.Signal) {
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
	// The group's number is safe from reuse only while its leader is unreaped, or
	// we are in it. Kept processes stop with the group, so SIGCONT is for them too.
	continuesOwnGroup := s == unix.SIGCONT && unix.Getpgrp() == t.top
	if !t.topGone || continuesOwnGroup {
		_ = unix.Kill(-t.top, s)
		return
	}
	list := t.everyone
	if s == unix.SIGCONT {
		list = t.everyoneAndKept
	}
	for _, p := range list() {
		if t.inGroup(p) {
			_ = p.Signal(s)
		}
	}
}
