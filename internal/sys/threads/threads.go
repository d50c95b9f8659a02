// Package threads lets a process that sleeps for long do with few threads. Each counts
// against the user's process limit, and the Go runtime never ends an idle one.
//
// A program that imports it and cannot get a thread says why, and exits 125. That is
// gpurun's choice to make, so no public package may import it.
package threads

// #cgo LDFLAGS: -Wl,--wrap=pthread_create
// int gpurun_try_threads(int n);
import "C"

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// Shed ends idle threads until keep are left. A child that asked for a signal at its
// parent's death gets it when the thread that started it ends.
func Shed(keep int) {
	excess := len(procfs.Numbers(procfs.Path(os.Getpid(), "task"))) - keep
	for range excess {
		endOne()
	}
}

// endOne uses the rule that a thread ends with a goroutine that is locked to it.
func endOne() {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		// The main thread would stay, and be of no more use.
		if unix.Gettid() == os.Getpid() {
			endOne()
			runtime.UnlockOSThread()
		}
	}()
	<-done
}

// CheckRoom fails unless n more threads can be made now. The Go runtime would find
// that out by dying.
func CheckRoom(n int) error {
	if errno := C.gpurun_try_threads(C.int(n)); errno != 0 {
		return fmt.Errorf("your processes and threads have nearly used up 'ulimit -u': %w", unix.Errno(errno))
	}
	return nil
}

// CheckLimit fails if the user may never have n threads, whatever else ends.
func CheckLimit(n uint64) error {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_NPROC, &limit)
	if err != nil || limit.Cur >= n || os.Getuid() == 0 {
		return nil //nolint:nilerr // no limit is known
	}
	return fmt.Errorf("'ulimit -u' is %d, and gpurun needs %d processes and threads", limit.Cur, n)
}
