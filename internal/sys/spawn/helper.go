package spawn

// #include <stdlib.h>
// #include "spawn.h"
import "C"

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// A Role is the name under which this binary runs as a helper. The names hold
// neither "gpurun" nor the job's words, so that a kill by name misses them.
type Role string

// The helpers.
const (
	Keeper   Role = "job-keeper"    // inherits every descriptor, and leads a new group
	Probe    Role = "nvml-probe"    // keeps only its socket, and leads a new session
	Notifier Role = "job-notifier"  // likewise
	Minder   Role = "job-container" // likewise
	Relay    Role = "job-relay"     // leads a new session, and is package relay's C alone
)

func init() {
	// A helper keeps the main thread: the kernel prefers it for signals, and
	// shows its name as the process's.
	_, isKeeper := Keeper.Socket()
	_, isProbe := Probe.Socket()
	if isKeeper || isProbe {
		runtime.LockOSThread()
	}
}

// Socket reports whether this process was started in role r, and its socket.
func (r Role) Socket() (fd int, ok bool) {
	if len(os.Args) != 2 || os.Args[0] != string(r) {
		return 0, false
	}
	fd, err := strconv.Atoi(os.Args[1])
	return fd, err == nil
}

// Assume completes the start of a helper, from inside it.
func (r Role) Assume(socket int) {
	unix.CloseOnExec(socket)
	_ = os.WriteFile("/proc/self/comm", []byte(r), 0)
}

// A Helper is a running child in one of the roles, or a Witness.
type Helper struct {
	PID    int
	Socket int

	status atomic.Pointer[unix.WaitStatus]
}

// children guards reaping, so that no helper is signalled after its PID was
// given up, whichever goroutine reaped it.
var children struct {
	sync.Mutex
	helpers []*Helper
}

// early is the probe that was started before main, until someone takes it.
var early = adopt(C.gpurun_early_probe)

func adopt(started C.struct_helper) *Helper {
	if started.pid <= 0 {
		return nil
	}
	h := &Helper{PID: int(started.pid), Socket: int(started.socket)}
	children.helpers = append(children.helpers, h)
	return h
}

// Start runs this binary again in role r.
func (r Role) Start() (*Helper, error) {
	children.Lock()
	defer children.Unlock()
	if r == Probe && early != nil {
		h := early
		early = nil
		return h, nil
	}
	var detached C.int
	if r != Keeper {
		detached = 1
	}
	name := C.CString(string(r))
	defer C.free(unsafe.Pointer(name))
	started := C.gpurun_spawn_helper(name, detached)
	if _, err := result(started.pid); err != nil {
		return nil, fmt.Errorf("starting %s: %w", r, err)
	}
	return adopt(started), nil
}

// DropEarlyProbe ends a probe that was started before main and not needed.
func DropEarlyProbe() {
	children.Lock()
	h := early
	early = nil
	children.Unlock()
	if h != nil {
		h.Signal(unix.SIGKILL)
		h.Wait(time.Second)
		_ = unix.Close(h.Socket)
	}
}

// AwaitEarlyThread waits for work that this process began before main, if any.
func AwaitEarlyThread() { C.gpurun_await_early_thread() }

// Reap is wait4 without waiting. All reaping in a process with helpers must go
// through it. It returns 0 if no child has changed state.
func Reap(pid, options int) (int, unix.WaitStatus, error) {
	children.Lock()
	defer children.Unlock()
	var status unix.WaitStatus
	pid, err := unix.Wait4(pid, &status, options|unix.WNOHANG|unix.WALL, nil)
	ended := status.Exited() || status.Signaled()
	at := slices.IndexFunc(children.helpers, func(h *Helper) bool { return h.PID == pid })
	if ended && at >= 0 {
		children.helpers[at].status.Store(&status)
		children.helpers = slices.Delete(children.helpers, at, at+1)
	}
	return pid, status, err
}

// IsHelper reports whether s is an unreaped helper, or in the session of one.
func IsHelper(s proc.Stat) bool {
	children.Lock()
	defer children.Unlock()
	return slices.ContainsFunc(children.helpers, func(h *Helper) bool { return h.PID == s.PID || h.PID == s.Session })
}

// Signal signals the helper, unless it has been reaped.
func (h *Helper) Signal(s unix.Signal) {
	children.Lock()
	defer children.Unlock()
	if h.status.Load() == nil && proc.IsChild(h.PID) {
		_ = unix.Kill(h.PID, s)
	}
}

// Wait reaps the helper, and reports false if it outlasts patience.
func (h *Helper) Wait(patience time.Duration) (unix.WaitStatus, bool) {
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Microsecond; ; pause = min(pause+pause/4, 10*time.Millisecond) {
		if h.status.Load() == nil {
			_, _, _ = Reap(h.PID, 0)
		}
		if status := h.status.Load(); status != nil {
			return *status, true
		}
		if time.Now().After(deadline) {
			return 0, false
		}
		// time.Sleep would round up to a millisecond.
		nap := unix.NsecToTimespec(int64(pause))
		_ = unix.Nanosleep(&nap, nil)
	}
}

// ReserveThreads parks n spare threads. The Go runtime dies if it cannot make
// one, and a job may well use up the user's process limit.
func ReserveThreads(n int) {
	var locked, done sync.WaitGroup
	locked.Add(n)
	for range n {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}
