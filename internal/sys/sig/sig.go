// Package sig does the things with signals that the Go runtime cannot: telling
// who sent one, dying of any, and stopping after a handler was installed.
package sig

/*
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <unistd.h>

static int report_fd = -1;
static struct sigaction saved[NSIG];

static void report(int sig, siginfo_t *info, void *context) {
	int kept = errno;
	int32_t record[3] = {sig, info->si_code == SI_KERNEL, info->si_pid};
	if (write(report_fd, record, sizeof record) < 0) errno = kept;
}

static void catch_signal(int sig, int fd) {
	struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
	sigfillset(&action.sa_mask);
	report_fd = fd;
	sigaction(sig, &action, &saved[sig]);
}

static void release_signal(int sig) { sigaction(sig, &saved[sig], NULL); }

static void mask_signal(int how, int sig, sigset_t *old) {
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, sig);
	pthread_sigmask(how, &set, old);
}

static void restore_mask(sigset_t *old) { pthread_sigmask(SIG_SETMASK, old, NULL); }

static void signal_others(int sig) {
	struct sigaction ours, ignore = {.sa_handler = SIG_IGN};
	sigaction(sig, &ignore, &ours);
	kill(0, sig);
	// Our own copy is queued all the same if the main thread has it blocked, as it
	// does inside any handler. Ignoring it anew discards that.
	sigaction(sig, &ignore, NULL);
	sigaction(sig, &ours, NULL);
}

// take_default_action returns if that was to stop, or if the kernel dropped it.
static void take_default_action(int sig) {
	struct sigaction ours, fallback = {.sa_handler = SIG_DFL};
	sigset_t mask;
	sigaction(sig, &fallback, &ours);
	mask_signal(SIG_UNBLOCK, sig, &mask);
	raise(sig);
	restore_mask(&mask);
	sigaction(sig, &ours, NULL);
}
*/
import "C"

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

const recordSize = 12

// An Event is one delivery of a signal.
type Event struct {
	Signal   unix.Signal
	Terminal bool // the kernel sent it, as it does for Ctrl-C
	Sender   int
}

// pipe is never closed, since a handler may still be running on some thread.
var pipe = sync.OnceValues(func() (fds [2]int, err error) {
	err = unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK)
	return fds, err
})

// A Catcher has taken some signals away from the Go runtime. A process has at
// most one at a time.
type Catcher struct {
	// FD is readable when Pending has something to return.
	FD      int
	signals []unix.Signal
}

// Catch starts catching signals.
func Catch(signals ...unix.Signal) (*Catcher, error) {
	fds, err := pipe()
	if err != nil {
		return nil, fmt.Errorf("signal pipe: %w", err)
	}
	c := &Catcher{FD: fds[0], signals: signals}
	c.Pending() // whatever an earlier catcher left
	for _, s := range signals {
		C.catch_signal(C.int(s), C.int(fds[1]))
	}
	return c, nil
}

// Unblock lets the calling thread receive the signals even if the process
// started with them blocked.
func (c *Catcher) Unblock() {
	for _, s := range c.signals {
		C.mask_signal(C.SIG_UNBLOCK, C.int(s), nil)
	}
}

// Release puts the earlier handlers back.
func (c *Catcher) Release() {
	for _, s := range c.signals {
		C.release_signal(C.int(s))
	}
}

// Wake makes FD readable, with an event whose signal is zero.
func (c *Catcher) Wake() {
	fds, _ := pipe()
	_, _ = unix.Write(fds[1], make([]byte, recordSize)) // if full, it is readable already
}

// Pending returns the events so far, without waiting.
func (c *Catcher) Pending() []Event {
	var events []Event
	var buf [64 * recordSize]byte
	for {
		n, _ := unix.Read(c.FD, buf[:])
		for at := 0; at+recordSize <= n; at += recordSize {
			word := func(i int) int { return int(binary.NativeEndian.Uint32(buf[at+4*i:])) }
			events = append(events, Event{Signal: unix.Signal(word(0)), Terminal: word(1) != 0, Sender: word(2)})
		}
		if n < len(buf) {
			return events
		}
	}
}

// Others sends s to the rest of the caller's process group.
func Others(s unix.Signal) { C.signal_others(C.int(s)) }

// Stop stops the caller by the stop signal s. It returns once continued, or at
// once in an orphaned group.
func Stop(s unix.Signal) { C.take_default_action(C.int(s)) }

// Die ends the process by s, without a core dump. It returns in PID 1, which
// cannot signal itself.
func Die(s unix.Signal) {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	C.take_default_action(C.int(s))
}

// WithoutTTOU runs f with SIGTTOU blocked, so that it may use the terminal
// from the background.
func WithoutTTOU(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var old C.sigset_t
	C.mask_signal(C.SIG_BLOCK, C.SIGTTOU, &old)
	defer C.restore_mask(&old)
	f()
}
