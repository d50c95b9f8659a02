package supervisor

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// stops is what a tree knows of the job's suspension. While the top process
// lives, its state is the job's. After that, signals and children stand in.
type stops struct {
	stopped   bool                // the caller has been told so
	control   unix.Signal         // the group's last stop or SIGCONT, until it is shown
	stoppedBy map[int]unix.Signal // of children other than the top process
	stirred   bool                // one of those has just gone on, or died
}

func isStop(s unix.Signal) bool { return s == unix.SIGTSTP || s == unix.SIGTTIN || s == unix.SIGTTOU }

// groupSignalled tells nothing itself: it may run inside tell, ahead of the news
// that the top process has ended.
func (t *tree) groupSignalled(s unix.Signal) {
	if isStop(s) || s == unix.SIGCONT {
		t.control = s
	}
}

func (t *tree) childChanged(pid int, status unix.WaitStatus) {
	if status.Stopped() {
		if t.stoppedBy == nil {
			t.stoppedBy = map[int]unix.Signal{}
		}
		t.stoppedBy[pid] = status.StopSignal()
		return
	}
	t.stirred = t.stirred || status.Continued() || t.stoppedBy[pid] != 0
	delete(t.stoppedBy, pid)
}

// showControl reports a stop, or its end, when no top process is left to show it.
func (t *tree) showControl() {
	s, stirred := t.control, t.stirred
	if t.stirred = false; !t.gone {
		return
	}
	// While a member is stopped the caller must be too, or fg would send no SIGCONT.
	if t.control = 0; s == unix.SIGCONT || stirred && t.stopped && !t.anyMemberStopped() {
		t.wake()
	}
	if !isStop(s) {
		if s = t.childrensStop(); s == 0 {
			return
		}
	}
	t.stopped = true
	t.tell(news{Stopped: s})
	// tell may have found the signal that stopped the children. It is no second stop.
	if isStop(t.control) {
		t.control = 0
	}
}

func (t *tree) anyMemberStopped() bool {
	return slices.ContainsFunc(t.everyone(), func(p proc.Stat) bool { return p.Group == t.top && p.Stopped() })
}

// childrensStop finds a stop that no signal of ours announced: SIGSTOP, or one that
// a child raised itself. As for a shell, the job has stopped once all of them have.
func (t *tree) childrensStop() (s unix.Signal) {
	if t.stopped || t.flooded || len(t.stoppedBy) == 0 || !t.WaitChildren || !t.killAt.IsZero() {
		return 0
	}
	for pid := range t.children() {
		switch p, err := proc.ReadStat(pid); {
		case err != nil || p.Group == t.top && !p.Stopped():
			return 0
		case p.Group == t.top:
			s = max(s, t.stoppedBy[pid])
		}
	}
	return s
}

// settleStop deals with a stop that outlasted the top process. It stands only if
// the caller has yet to stop for it. Otherwise no shell would continue the group.
func (t *tree) settleStop() {
	if !isStop(t.control) && !t.stopped {
		return
	}
	if t.stopped || !t.WaitChildren || !t.killAt.IsZero() || !t.anyMemberStopped() {
		t.control = 0
		t.signalGroup(unix.SIGCONT)
	}
}

func (t *tree) wake() {
	if t.stopped {
		t.stopped = false
		t.tell(news{Resumed: true})
	}
}

// releaseKept is for the end. The job's group is about to become an orphan, and
// the kernel hangs up on one that has a stopped member.
func (t *tree) releaseKept() {
	if len(t.out.Kept) > 0 {
		t.signalGroup(unix.SIGCONT)
	}
}
