package ui

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// Syslog sends a line to the system log, if one listens. Unlike log/syslog it
// never waits for a logger that has stalled.
func Syslog(problem bool, message string) {
	const daemon, warning, info = 3 << 3, 4, 6
	priority := daemon | info
	if problem {
		priority = daemon | warning
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	line := fmt.Appendf(nil, "<%d>gpurun[%d]: %s", priority, os.Getpid(), text.Safe(message))
	_ = unix.Sendto(fd, line, 0, &unix.SockaddrUnix{Name: "/dev/log"})
}
