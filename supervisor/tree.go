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
	// floodAfter bounds one spell of reaping. Processes that keep changing their PID
	// can leave zombies faster than our share of the CPU clears them.
	floodAfter = 250 * time.Millisecond
	maxReaped  = 256
)

// A tree is the life of a job, seen from the subreaper above it. That is the
// keeper, or the caller once the keeper has died. It never blocks: its owner
// calls step whenever something may have happened.
//
// The job runs, then has its grace (grace.go), and then is killed (kill.go).
type tree struct {
	terms terms
	tell  func(news)
	// owns tells the job's children from strangers. It is nil in the keeper, which
	// has no others.
	owns func(proc.Stat) bool

	top     int  // also the job's process group
	topGone bool // it has been reaped
	flooded bool // there is more to reap, and no SIGCHLD may say so
	began   time.Time
	limitAt time.Time
	// sharesServices means that the last listing of children passed over a shared service.
	sharesServices bool

	stops      stops
	background background
	grace      grace
	killing    killing
	leftovers  leftovers
	shared     sharedFiles
	outcome    outcome
}

func newTree(terms terms, top int, tell func(news)) *tree {
	t := &tree{terms: terms, top: top, tell: tell, leftovers: newLeftovers(), shared: newSharedFiles()}
	t.background.since = time.Now()
	t.grace = grace{length: terms.Grace, paused: map[int]bool{}}
	t.began = time.Now()
	t.setLimit(terms.TimeLimit)
	return t
}

// isTakeOver reports whether this is the caller, in a dead keeper's place.
func (t *tree) isTakeOver() bool { return t.owns != nil }

func (t *tree) obey(o order) {
	switch o.Action {
	case actSignalTop:
		t.signalTop(o.Signal)
	case actSignalGroup:
		t.passToGroup(o.Signal)
	case actTerminate:
		t.terminateUnlessFinished(o.Grace)
	case actKill:
		t.setDeadline(Killed, 0)
	case actDepute:
		t.terms.Deputy = o.Deputy
	case actSetLimit:
		t.replaceLimit(o.Limit)
	case actHurry:
		t.outcome.Hurried = true
		t.setDeadline(Finished, 0)
		t.killing.giveUpAt = earliest(t.killing.giveUpAt, time.Now().Add(leastKillTimeout))
	case actHold, actAwake, actLeaveSession: // the keeper's own
	}
}

// terminateUnlessFinished does not take a job that has just finished for one that was
// cut short. Its caller might run it again.
func (t *tree) terminateUnlessFinished(grace time.Duration) {
	_, childless := t.reap()
	if childless {
		return
	}
	if !t.grace.begun() {
		t.beginEndingIfDue()
	}
	t.terminate(Terminated, grace)
}

// terminate asks the job to end. If it is ending already, only a shorter grace
// changes anything.
func (t *tree) terminate(cause Cause, grace time.Duration) {
	if t.grace.begun() {
		if grace < t.grace.length {
			t.setDeadline(cause, grace)
		}
		return
	}
	t.grace.requested = true
	t.setDeadline(cause, grace)
	if grace > 0 {
		t.makeRound(time.Now())
		// After the round, so that a suspended job wakes with its SIGTERM pending.
		t.signalGroup(unix.SIGCONT)
	}
}

// setDeadline starts the grace, or cuts it short. The first cause stands, unless
// the job is killed outright.
func (t *tree) setDeadline(cause Cause, grace time.Duration) {
	if !t.grace.begun() || cause == Killed {
		t.outcome.Cause = cause
	}
	t.grace.length = grace
	t.grace.endsAt = earliest(t.grace.endsAt, time.Now().Add(grace))
	t.tell(news{Deadline: &deadline{Cause: t.outcome.Cause, Grace: grace, At: proc.InstantOf(t.grace.endsAt)}})
}

// step does what is due. It returns when to call it again, which may be never.
func (t *tree) step() (next time.Time, done bool) {
	_, childless := t.reap()
	if childless {
		return time.Time{}, true
	}
	t.reportStops()
	next, done = t.advance()
	if t.flooded {
		next = time.Now()
	}
	return next, done
}

func (t *tree) advance() (next time.Time, done bool) {
	if !t.grace.begun() {
		t.beginEndingIfDue()
	}
	if t.topGone && t.onlySparedLeft() {
		return time.Time{}, true
	}
	now := time.Now()
	whileRunning := earliest(t.limitAt, t.background.nextLook)
	switch {
	case !t.grace.begun() && t.topGone && len(t.terms.Keep) > 0:
		// A child can turn into a kept daemon without a word, by exec.
		return earliest(whileRunning, now.Add(time.Second)), false
	case !t.grace.begun():
		return whileRunning, false
	case now.Before(t.grace.endsAt):
		return t.spendGrace(now), false
	default:
		return t.kill(now)
	}
}

// outlastsTop reports whether the job is to go on without its top process.
func (t *tree) outlastsTop() bool { return t.terms.WaitChildren || t.background.awaited }

func (t *tree) beginEndingIfDue() {
	t.followBackground(time.Now())
	timeIsUp := !t.limitAt.IsZero() && !time.Now().Before(t.limitAt)
	switch {
	case t.topGone && !t.outlastsTop():
		t.setDeadline(Finished, t.terms.Grace)
	case timeIsUp:
		t.tell(news{Event: &Event{Kind: TimeUp}})
		t.terminate(TimedOut, t.terms.Grace)
	}
}

// reap collects the children that have changed state. Only ECHILD proves that a
// subreaper has no descendant left.
func (t *tree) reap() (reaped int, childless bool) {
	began := time.Now()
	for reaped == 0 || time.Since(began) < floodAfter {
		pid, status, err := spawn.Reap(-1, unix.WUNTRACED|unix.WCONTINUED)
		t.flooded = pid > 0
		if pid <= 0 {
			return reaped, errors.Is(err, unix.ECHILD)
		}
		if hasEnded(status) {
			reaped++
			t.noteReaped(pid)
			t.commandEnded(pid, status)
		}
		if pid == t.top && !t.topGone {
			t.topChanged(status)
		} else {
			t.stops.childChanged(pid, status)
		}
	}
	return reaped, false
}

func hasEnded(status unix.WaitStatus) bool { return status.Exited() || status.Signaled() }

func (t *tree) noteReaped(pid int) {
	delete(t.killing.killed, pid)
	// In a takeover they need not all be the job's, and one that ends long before
	// the job says nothing about its memory.
	if !t.isTakeOver() && t.isEnding() {
		recent := t.outcome.Reaped[max(0, len(t.outcome.Reaped)-maxReaped):]
		t.outcome.Reaped = append(recent, pid) //nolint:gocritic // the oldest are dropped
	}
}

func (t *tree) isEnding() bool {
	if t.topGone && !t.outlastsTop() {
		return true
	}
	return t.grace.begun()
}

func (t *tree) topChanged(status unix.WaitStatus) {
	if status.Stopped() {
		t.topStopped(status.StopSignal())
		return
	}
	if hasEnded(status) {
		t.setStatus(status)
		t.beginBackground()
		t.settleStop()
		t.tellStatus()
	}
	// Continued or dead, it is no longer stopped.
	t.reportResumed()
}

// tellStatus waits for a script's last commands. Should the keeper be killed meanwhile,
// the caller must not take the script's success for theirs.
func (t *tree) tellStatus() {
	if !t.background.awaited {
		t.tell(news{Exited: new(unix.WaitStatus(t.outcome.Status))})
	}
}

func (t *tree) setStatus(status unix.WaitStatus) {
	t.topGone = true
	t.outcome.HasStatus = true
	t.outcome.Status = syscall.WaitStatus(status)
}

// onlySparedLeft is the proof of the end where ECHILD will not come, because
// some children are kept, shared or not the job's. Every descendant has an ancestor
// among our children, dead or alive, until we reap that one.
func (t *tree) onlySparedLeft() bool {
	mayFindServices := proc.Usable() && (t.killing.began.IsZero() || t.killing.amongServices)
	if t.flooded || !t.maySpareSome() && !mayFindServices {
		return false
	}
	for range t.children() {
		return false
	}
	if !t.maySpareSome() && !t.sharesServices {
		return false
	}
	// A child that died during the listing may have handed on children of its own.
	reaped, _ := t.reap()
	return reaped == 0
}

// finish returns the outcome of a job that step has reported done.
func (t *tree) finish() *outcome {
	t.announceLeftovers()
	t.outcome.Leftovers = t.leftovers.list
	t.outcome.EndedHolders = t.leftovers.holders()
	t.outcome.SharedFiles = t.shared.remaining()
	return &t.outcome
}

// earliest treats the zero time as never.
func earliest(a, b time.Time) time.Time {
	switch {
	case a.IsZero():
		return b
	case b.IsZero() || a.Before(b):
		return a
	default:
		return b
	}
}
