package supervisor

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/spawn"
)

const (
	// moment is how long leftovers may finish alone: a little over the second
	// that uploaders commonly sleep between checks on their parent.
	moment = 1250 * time.Millisecond
	// Adoption raises no signal, so new orphans are polled for.
	orphanPoll = 25 * time.Millisecond
	// leastKillTimeout keeps a timeout of zero from abandoning the dying.
	leastKillTimeout = time.Second
	// floodAfter bounds one spell of reaping. Processes that keep changing their PID
	// can leave zombies faster than our share of the CPU clears them.
	floodAfter = 250 * time.Millisecond
)

// A tree is the life of a job, seen from the subreaper above it. That is the
// keeper, or the caller once the keeper has died. It never blocks: its owner
// calls step whenever something may have happened.
type tree struct {
	terms
	top     int  // also the job's process group
	gone    bool // the top process has been reaped
	flooded bool // there is more to reap, and no SIGCHLD may say so
	owns    func(proc.Stat) bool
	tell    func(news)

	stops
	limitAt, askAt, killAt, quitsAt time.Time
	sweep                           sweep
	out                             outcome
}

func newTree(t terms, top int, tell func(news)) *tree {
	tr := &tree{terms: t, top: top, tell: tell}
	if t.TimeLimit > 0 {
		tr.limitAt = time.Now().Add(t.TimeLimit)
	}
	return tr
}

func (t *tree) obey(o order) {
	switch o.Action {
	case actSignalTop:
		if !t.gone {
			_ = unix.Kill(t.top, o.Signal)
		}
	case actSignalGroup:
		t.stopped = t.stopped && o.Signal != unix.SIGCONT
		// Leftovers must not spend their grace stopped.
		if !isStop(o.Signal) || !t.gone || t.killAt.IsZero() {
			t.signalGroup(o.Signal)
		}
		t.groupSignalled(o.Signal)
	case actTerminate:
		t.terminate(Terminated)
	case actTerminateWithin:
		t.Grace = min(t.Grace, o.Grace)
		t.terminate(Terminated)
		t.beginEnding(Terminated, t.Grace)
	case actKill:
		t.beginEnding(Killed, 0)
	case actHurry:
		t.out.Hurried = true
		t.beginEnding(Finished, 0)
		t.quitsAt = earliest(t.quitsAt, time.Now().Add(leastKillTimeout))
	case actHold, actAwake, actLeaveSession:
	}
}

func (t *tree) signalGroup(s unix.Signal) {
	switch {
	case t.top == 0:
		// The job never started, and kill(0) would mean our own group.
	case !t.gone || s == unix.SIGCONT && unix.Getpgrp() == t.top:
		// The group's number is safe from reuse only while its leader is unreaped, or
		// we are in it.
		_ = unix.Kill(-t.top, s)
	default:
		members := t.everyone
		if s == unix.SIGCONT {
			// Kept processes stop with the group.
			members = t.withKept
		}
		for _, p := range members() {
			if p.Group == t.top {
				_ = p.Signal(s)
			}
		}
	}
}

// terminate signals the top process alone, so that a trainer can checkpoint
// with its workers alive.
func (t *tree) terminate(cause Cause) {
	if !t.killAt.IsZero() {
		return
	}
	t.beginEnding(cause, t.Grace)
	if t.Grace > 0 {
		t.obey(order{Action: actSignalTop, Signal: unix.SIGTERM})
		t.signalGroup(unix.SIGCONT)
	}
}

// beginEnding sets the one deadline. Only an order to kill moves it.
func (t *tree) beginEnding(cause Cause, grace time.Duration) {
	if t.killAt.IsZero() || cause == Killed {
		t.out.Cause = cause
	}
	t.Grace = grace
	t.killAt = earliest(t.killAt, time.Now().Add(grace))
	t.tell(news{Ending: &ending{Cause: t.out.Cause, KillIn: time.Until(t.killAt)}})
}

// step does what is due. It returns when to call it again, which may be never.
func (t *tree) step() (next time.Time, done bool) {
	if _, childless := t.reap(); childless {
		return next, true
	}
	t.showControl()
	if next, done = t.advance(); t.flooded {
		next = time.Now()
	}
	return next, done
}

func (t *tree) advance() (next time.Time, done bool) {
	now := time.Now()
	if t.killAt.IsZero() {
		switch {
		case t.gone && !t.WaitChildren:
			t.beginEnding(Finished, t.Grace)
		case !t.limitAt.IsZero() && !now.Before(t.limitAt):
			t.tell(news{Event: &Event{Kind: TimeUp}})
			t.terminate(TimedOut)
		case t.gone && len(t.Keep) > 0:
			// A kept daemon must not hold up a job that waits for its children.
			return earliest(t.limitAt, now.Add(time.Second)), t.onlyOthersLeft()
		default:
			return t.limitAt, false
		}
		now = time.Now()
	}
	if t.gone && t.onlyOthersLeft() {
		return next, true
	}
	if !now.Before(t.killAt) {
		return t.kill(now)
	}
	if !t.gone {
		return t.killAt, false
	}
	if t.askAt.IsZero() {
		t.askAt = now.Add(min(moment, t.killAt.Sub(now)/4))
	}
	if !now.Before(t.askAt) {
		t.askOrphans()
	}
	// Slow passes over a huge tree get long pauses.
	return earliest(t.killAt, time.Now().Add(max(orphanPoll, 4*time.Since(now)))), false
}

// reap collects the children that have changed state. Only ECHILD proves that a
// subreaper has no descendant left.
func (t *tree) reap() (reaped int, childless bool) {
	for began := time.Now(); reaped == 0 || time.Since(began) < floodAfter; {
		pid, status, err := spawn.Reap(-1, unix.WUNTRACED|unix.WCONTINUED)
		if t.flooded = pid > 0; !t.flooded {
			return reaped, errors.Is(err, unix.ECHILD)
		}
		ended := status.Exited() || status.Signaled()
		if ended {
			reaped++
			t.forget(pid)
		}
		if pid == t.top && !t.gone {
			t.topChanged(status, ended)
		} else {
			t.childChanged(pid, status)
		}
	}
	return reaped, false
}

func (t *tree) topChanged(status unix.WaitStatus, ended bool) {
	if status.Stopped() {
		t.stopped = true
		t.tell(news{Stopped: status.StopSignal()})
		return
	}
	if ended {
		t.setStatus(status)
		t.settleStop()
		t.tell(news{Exited: &status})
	}
	t.wake()
}

func (t *tree) setStatus(status unix.WaitStatus) {
	t.gone, t.out.HasStatus, t.out.Status = true, true, syscall.WaitStatus(status)
}

// onlyOthersLeft is the proof of the end where ECHILD will not come, because
// some children are kept or are not the job's. Every descendant has an ancestor
// among our children, dead or alive, until we reap that one.
func (t *tree) onlyOthersLeft() bool {
	if t.flooded || t.owns == nil && len(t.Keep) == 0 {
		return false
	}
	for range t.children() {
		return false
	}
	reaped, _ := t.reap()
	return reaped == 0
}

// earliest treats the zero time as never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
