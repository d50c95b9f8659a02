// Package sig does the things with signals that os/signal cannot: telling who
// sent one, dying of any, and stopping after a handler was installed.
package sig

// #include "sig.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An Event is one delivery of a signal.
type Event struct {
	Signal     unix.Signal
	FromKernel bool // as for Ctrl-C
	Sent       bool // by another process, with kill or the like
	Sender     int
}

// pipe is never closed, since a handler may still be running on some thread.
var pipe = sync.OnceValues(func() (fds [2]int, err error) {
	err = unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK)
	return fds, err
})

// active is the one Catcher that a process can have.
var active atomic.Pointer[Catcher]

// A Catcher has taken some signals away from the Go runtime. Those that the
// runtime raises for itself, such as SIGURG and faults, still go to it.
type Catcher struct {
	// FD is readable when Pending has something to return, and after Wake.
	FD  int
	set C.uint64_t
}

// Catchable lists all signals that Catch can take.
func Catchable() (signals []unix.Signal) {
	set := C.gpurun_catchable()
	for s := unix.Signal(1); s <= 64; s++ {
		if set&bit(s) != 0 {
			signals = append(signals, s)
		}
	}
	return signals
}

func bit(s unix.Signal) C.uint64_t { return 1 << (s - 1) }

// Catch starts catching signals.
func Catch(signals []unix.Signal) (*Catcher, error) {
	fds, err := pipe()
	if err != nil {
		return nil, fmt.Errorf("signal pipe: %w", err)
	}
	c := &Catcher{FD: fds[0]}
	for _, s := range signals {
		c.set |= bit(s)
	}
	isOnlyOne := active.CompareAndSwap(nil, c)
	if !isOnlyOne {
		return nil, errors.New("this process is running another job")
	}
	c.Pending() // whatever an earlier catcher left
	C.gpurun_catch(c.set, C.int(fds[1]))
	return c, nil
}

// Unblock lets the calling thread receive the signals even if the process
// started with them blocked.
func (c *Catcher) Unblock() { C.gpurun_unblock(c.set) }

// Release puts the earlier handlers back. A second call does nothing.
func (c *Catcher) Release() {
	if active.Load() == c {
		C.gpurun_release(c.set)
		active.Store(nil)
	}
}

// Wake makes the Catcher's FD readable.
func Wake() {
	fds, err := pipe()
	if err == nil {
		_, _ = unix.Write(fds[1], make([]byte, C.sizeof_struct_record)) // if full, it is readable already
	}
}

// Pending returns the events so far, without waiting. A wake-up is an event
// whose signal is 0.
func (c *Catcher) Pending() []Event {
	var events []Event
	var records [64]C.struct_record
	buf := unsafe.Slice((*byte)(unsafe.Pointer(&records)), unsafe.Sizeof(records))
	for {
		n, _ := unix.Read(c.FD, buf)
		for _, r := range records[:max(0, n)/C.sizeof_struct_record] {
			events = append(events, Event{Signal: unix.Signal(r.signal), FromKernel: r.from_kernel != 0, Sent: r.sent != 0, Sender: int(r.sender)})
		}
		if n < len(buf) {
			return events
		}
	}
}

// Others sends s to the rest of the caller's process group.
func Others(s unix.Signal) { C.gpurun_signal_others(C.int(s)) }

// Stop stops the caller by the stop signal s. It returns once continued, or at
// once in an orphaned group.
func Stop(s unix.Signal) { C.gpurun_take_default_action(C.int(s)) }

// StopGroup is Stop for the caller's whole process group. As a second step, the caller's
// own stop could come after the SIGCONT with which a shell answers the others'.
func StopGroup(s unix.Signal) { C.gpurun_stop_group(C.int(s)) }

// Die ends the process by s, without a core dump. It returns in PID 1, which
// cannot signal itself.
func Die(s unix.Signal) {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	C.gpurun_take_default_action(C.int(s))
}

// WithoutTTOU runs f with SIGTTOU blocked, so that it may use the terminal
// from the background.
func WithoutTTOU(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	wasBlocked := C.gpurun_block_ttou() == 1
	if !wasBlocked {
		defer C.gpurun_unblock(bit(unix.SIGTTOU))
	}
	f()
}
