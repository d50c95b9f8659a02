package supervisor

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pressesToKill = 3
	pressWindow   = 3 * time.Second

	// Output wakes the watch too. After a burst of looks, a job that prints all the
	// time gets one in each interval.
	lookBurst    = 30
	lookInterval = 100 * time.Millisecond
)

// forceQuit is the state of "Ctrl-C three times kills". That is for a stuck
// trainer. A REPL or debugger gives itself away by putting the terminal in raw mode
// for its prompt, and from then on no press counts, even while it computes.
type forceQuit struct {
	tty     *terminal
	off     bool
	presses []time.Time

	// A prompt may last only an instant, so it is not polled for. The kernel wakes a
	// terminal's writers when its modes change, which an edge-triggered epoll sees.
	watch     int       // that epoll descriptor, or -1
	paidUntil time.Time // each look moves this one interval on
}

func newForceQuit(tty *terminal, off bool) forceQuit {
	f := forceQuit{tty: tty, off: off, watch: -1}
	if tty == nil || off {
		return f
	}
	watch, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return f // each press still takes a look
	}
	f.watch = watch
	_ = unix.EpollCtl(watch, unix.EPOLL_CTL_ADD, tty.fd, &unix.EpollEvent{Events: unix.EPOLLOUT | unix.EPOLLET})
	return f
}

func (f *forceQuit) stopWatching() {
	if f.watch >= 0 {
		_ = unix.Close(f.watch)
		f.watch = -1
	}
}

// awaited returns a descriptor to wait on, or -1 and when to ask again.
func (f *forceQuit) awaited(now time.Time) (fd int, resumeAt time.Time) {
	resumeAt = f.paidUntil.Add(-lookBurst * lookInterval)
	if f.watch >= 0 && now.Before(resumeAt) {
		return -1, resumeAt
	}
	return f.watch, time.Time{}
}

// lookForPrompt looks at the terminal if the watch has fired.
func (f *forceQuit) lookForPrompt(job int) {
	if f.watch < 0 {
		return
	}
	var event [1]unix.EpollEvent
	fired, _ := unix.EpollWait(f.watch, event[:], 0)
	if fired <= 0 {
		return
	}
	if now := time.Now(); f.paidUntil.Before(now) {
		f.paidUntil = now
	}
	f.paidUntil = f.paidUntil.Add(lookInterval)
	if f.tty.isRaw() {
		f.sawRaw(job)
	}
}

// sawRaw ignores the raw mode of a pager, or of the user's shell.
func (f *forceQuit) sawRaw(job int) {
	if f.tty.isWithJob(job) {
		f.off = true
		f.stopWatching()
	}
}

// press returns how many presses count, this one included, or 0 if it does not.
func (f *forceQuit) press(job int) int {
	if f.off {
		return 0
	}
	if f.tty.isRaw() {
		f.sawRaw(job)
		f.presses = nil
		return 0
	}
	now := time.Now()
	f.presses = slices.DeleteFunc(f.presses, func(at time.Time) bool { return now.Sub(at) > pressWindow })
	f.presses = append(f.presses, now)
	return len(f.presses)
}
