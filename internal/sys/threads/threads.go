// Package threads lets a process that sleeps for long do with few threads. Each counts
// against the user's process limit, and the Go runtime never ends an idle one.
package threads

// int gpurun_try_threads(int n);
import "C"

import (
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
		return unix.Errno(errno)
	}
	return nil
}
