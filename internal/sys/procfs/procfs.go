// Package procfs reads the files of /proc, for the packages that parse them.
//
// gpurun does not use prometheus/procfs or gopsutil. A scan of 10,000 processes
// is on the path of a Slurm hook, and a general reader allocates for every
// field of each. Nor do they check that /proc numbers the caller's PID
// namespace, or give up on a process that is stuck in the driver.
package procfs

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// MaxPID is the kernel's PID_MAX_LIMIT.
const MaxPID = 1 << 22

// ErrForeign means that /proc is missing or numbers another PID namespace.
var ErrForeign = errors.New("/proc does not show this PID namespace")

// Usable reports whether the numbers in /proc are the ones that kill takes.
var Usable = sync.OnceValue(func() bool {
	self, err := os.Readlink("/proc/self")
	return err == nil && self == strconv.Itoa(os.Getpid())
})

// Path returns /proc/PID/name.
func Path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Read reads /proc/PID/name, into buf if it fits.
func Read(pid int, name string, buf []byte) ([]byte, error) {
	if !Usable() {
		return nil, ErrForeign
	}
	return ReadFile(Path(pid, name), buf)
}

// ReadFile reads a file of /proc, into buf if it fits.
func ReadFile(name string, buf []byte) ([]byte, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// These two fill the buffer if they can, so a short read is their last.
	// Others come a page at a time.
	fillsBuffer := strings.HasSuffix(name, "/environ") || strings.HasSuffix(name, "/stat")
	buf = buf[:0]
	for {
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, cap(buf)+512)
		}
		room := buf[len(buf):cap(buf)]
		n, err := unix.Read(fd, room)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return nil, err
		}
		buf = buf[:len(buf)+n]
		wasLast := fillsBuffer && n < len(room)
		if n == 0 || wasLast {
			return buf, nil
		}
	}
}

// OpenDir opens a directory for NumbersIn.
func OpenDir(dir string) (fd int, err error) {
	return unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// Numbers lists the entries of dir whose names are numbers.
func Numbers(dir string) []int {
	fd, err := OpenDir(dir)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	return NumbersIn(fd)
}

// NumbersIn is Numbers for an open directory.
func NumbersIn(fd int) []int {
	var found []int
	var names []string
	var buf [8192]byte
	for {
		n, err := unix.ReadDirent(fd, buf[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return found
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names[:0])
		for _, name := range names {
			if number, err := strconv.Atoi(name); err == nil {
				found = append(found, number)
			}
		}
	}
}
