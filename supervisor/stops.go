package supervisor

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// stops is what a tree knows of the job's suspension. While the top process
// lives, its state is the job's. After that, signals and children stand in.
type stops struct {
	reported     bool                // the caller has been told that the job is stopped
	groupSignal  unix.Signal         // the group's last stop or SIGCONT, until it is reported
	stoppedBy    map[int]unix.Signal // of children other than the top process
	childResumed bool                // one of those has just gone on, or died
	mustRejoin   bool                // the keeper has left the job's group until that goes on
}

func isStop(s unix.Signal) bool { return s == unix.SIGTSTP || isTerminalStop(s) }

// isTerminalStop reports whether s is what a process gets for using the terminal
// from the background.
func isTerminalStop(s unix.Signal) bool { return s == unix.SIGTTIN || s == unix.SIGTTOU }

// groupSignalled tells nothing itself: it may run inside tell, ahead of the news
// that the top process has ended.
func (s *stops) groupSignalled(signal unix.Signal) {
	if isStop(signal) || signal == unix.SIGCONT {
		s.groupSignal = signal
	}
}

func (s *stops) childChanged(pid int, status unix.WaitStatus) {
	if status.Stopped() {
		if s.stoppedBy == nil {
			s.stoppedBy = map[int]unix.Signal{}
		}
		s.stoppedBy[pid] = status.StopSignal()
		return
	}
	if status.Continued() || s.stoppedBy[pid] != 0 {
		s.childResumed = true
	}
	delete(s.stoppedBy, pid)
}

func (t *tree) topStopped(by unix.Signal) {
	// After a takeover this may be the keeper's pause. The first round sees to it.
	awaitsFirstRound := t.grace.begun() && t.grace.shutdown.rounds == 0
	if t.grace.paused[t.top] || awaitsFirstRound {
		return
	}
	// Not for a stop that asks for the terminal: the job has that an instant later,
	// and the keeper must be there to see its keys.
	if by == unix.SIGTSTP && t.leaveGroup() {
		t.stops.mustRejoin = true
	}
	t.reportStopped(by)
}

// leaveGroup takes the keeper out of the job's group, and reports whether it was in it.
// The kernel hangs up on a group that has a stopped member once no parent is left
// outside it. With the keeper inside, the caller's death would do that.
func (t *tree) leaveGroup() bool {
	if unix.Getpgrp() != t.top {
		return false
	}
	return unix.Setpgid(0, 0) == nil
}

// rejoinGroup comes when the top process goes on or is reaped, at the latest. The
// group's number is still the job's then.
func (t *tree) rejoinGroup() {
	if t.stops.mustRejoin {
		t.stops.mustRejoin = false
		_ = unix.Setpgid(0, t.top)
	}
}

func (t *tree) reportStopped(by unix.Signal) {
	t.stops.reported = true
	t.tell(news{Stopped: by})
}

func (t *tree) reportResumed() {
	t.rejoinGroup()
	if t.stops.reported {
		t.stops.reported = false
		t.tell(news{Resumed: true})
	}
}

// reportStops reports a stop, or its end, when no top process is left to show it.
func (t *tree) reportStops() {
	childResumed := t.stops.childResumed
	t.stops.childResumed = false
	if !t.topGone {
		return
	}
	signal := t.stops.groupSignal
	t.stops.groupSignal = 0

	// While a member is stopped the caller must be too, or fg would send no SIGCONT.
	lastOneResumed := childResumed && t.stops.reported && !t.anyMemberStopped()
	if signal == unix.SIGCONT || lastOneResumed {
		t.reportResumed()
	}
	if !isStop(signal) {
		signal = t.childrensStop()
	}
	if signal == 0 {
		return
	}
	t.reportStopped(signal)
	// tell may have found the signal that stopped the children. It is no second stop.
	if isStop(t.stops.groupSignal) {
		t.stops.groupSignal = 0
	}
}

func (t *tree) anyMemberStopped() bool {
	return slices.ContainsFunc(t.everyone(), func(p proc.Stat) bool { return t.inGroup(p) && p.Stopped() })
}

// awaitsChildren reports whether the job goes on without its top process.
func (t *tree) awaitsChildren() bool { return t.outlastsTop() && !t.grace.begun() }

// childrensStop finds a stop that no signal of ours announced: SIGSTOP, or one that
// a child raised itself. As for a shell, the job has stopped once all of them have.
func (t *tree) childrensStop() (signal unix.Signal) {
	if t.stops.reported || t.flooded || len(t.stops.stoppedBy) == 0 || !t.awaitsChildren() {
		return 0
	}
	for pid := range t.children() {
		p, err := proc.ReadStat(pid)
		if err != nil {
			return 0
		}
		if !t.inGroup(p) {
			continue
		}
		if !p.Stopped() {
			return 0
		}
		signal = max(signal, t.stops.stoppedBy[pid])
	}
	return signal
}

// settleStop deals with a stop that outlasted the top process. It stands only if
// the caller has yet to stop for it. Otherwise no shell would continue the group.
func (t *tree) settleStop() {
	if !isStop(t.stops.groupSignal) && !t.stops.reported {
		return
	}
	stands := !t.stops.reported && t.awaitsChildren() && t.anyMemberStopped()
	if !stands {
		t.stops.groupSignal = 0
		t.signalGroup(unix.SIGCONT)
	}
}

// continueKept is for the end. The job's group is about to become an orphan, and
// the kernel hangs up on one that has a stopped member.
func (t *tree) continueKept() {
	if len(t.outcome.Kept) > 0 {
		t.signalGroup(unix.SIGCONT)
	}
}
