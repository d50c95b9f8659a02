package proc

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

const threadLook = 200 * time.Microsecond

// AwaitOtherThreads returns once each of the caller's other threads has been seen asleep,
// or at the deadline. A signal handler that was under way on one has then finished.
func AwaitOtherThreads(deadline time.Time) {
	if !Usable() {
		return
	}
	for _, thread := range threadsOf(os.Getpid()) {
		for thread != unix.Gettid() && isAwake(thread) && time.Now().Before(deadline) {
			// time.Sleep would need one of those threads awake to end it.
			_ = unix.Nanosleep(new(unix.NsecToTimespec(threadLook.Nanoseconds())), nil)
		}
	}
}

func isAwake(thread int) bool {
	stat, err := procfs.Read(os.Getpid(), "task/"+strconv.Itoa(thread)+"/stat", nil)
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	return err == nil && !bytes.HasPrefix(afterName, []byte(" S"))
}
