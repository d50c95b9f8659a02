package procfs

import (
	"time"

	"golang.org/x/sys/unix"
)

// Tick is the unit of times in /proc: USER_HZ is 100 on amd64 and arm64.
const Tick = 10 * time.Millisecond

// Uptime returns the time since boot.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return time.Duration(now.Nano())
}
