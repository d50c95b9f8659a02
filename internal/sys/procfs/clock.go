package procfs

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Tick is the unit of times in /proc: USER_HZ is 100 on amd64 and arm64.
const Tick = 10 * time.Millisecond

// A TimeOffset is how far a time namespace's boot clock is ahead of the host's.
// The kernel adds the reader's offset to each start time in /proc. gpurun takes
// it off again, so that a stored identity means the same to every reader.
type TimeOffset time.Duration

// OwnTimeOffset is the caller's. It is 0 where there are no time namespaces.
var OwnTimeOffset = sync.OnceValue(func() TimeOffset {
	content, _ := ReadFile("/proc/self/timens_offsets", nil)
	return parseTimeOffset(string(content))
})

// parseTimeOffset parses seconds and nanoseconds:
//
//	monotonic           0         0
//	boottime         -100 500000000
func parseTimeOffset(content string) TimeOffset {
	_, numbers, _ := strings.Cut(content, "boottime")
	var seconds, nanoseconds time.Duration
	_, _ = fmt.Sscan(numbers, &seconds, &nanoseconds)
	return TimeOffset(seconds*time.Second + nanoseconds)
}

// HostStart turns a start time from /proc into the host's. Both are in ticks.
func (o TimeOffset) HostStart(shown uint64) uint64 {
	// The kernel's sum is unsigned, and wraps around for a process that is older
	// than the namespace's zero. This wraps back.
	started := time.Duration(shown*uint64(Tick) - uint64(o))
	return uint64(max(0, started) / Tick)
}

// MayBeEarly reports whether a result of HostStart can be one tick too low. The
// kernel rounds down after adding the offset, which loses nothing only if that
// is whole ticks and the sum does not wrap.
func (o TimeOffset) MayBeEarly(start uint64) bool {
	wholeTicks := time.Duration(o)%Tick == 0
	wrapped := time.Duration(start)*Tick+time.Duration(o) < 0
	return !wholeTicks || wrapped
}

// Uptime returns the time since the host's boot.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return time.Duration(now.Nano()) - time.Duration(OwnTimeOffset())
}
