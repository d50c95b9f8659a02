// Package proc reads /proc and signals processes by identity.
//
// It reads with bare system calls: a scan of 10,000 processes is on the path
// of a Slurm hook, and a general reader spends most of that on bookkeeping.
package proc

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// MaxPID is the kernel's PID_MAX_LIMIT.
const MaxPID = 1 << 22

// initialPIDNamespace is the kernel's PROC_PID_INIT_INO.
const initialPIDNamespace = 0xEFFFFFFC

// ErrForeign means that /proc is missing or numbers another PID namespace.
var ErrForeign = errors.New("/proc does not show this PID namespace")

// Usable reports whether the numbers in /proc are the ones that kill takes.
var Usable = sync.OnceValue(func() bool {
	self, err := os.Readlink("/proc/self")
	return err == nil && self == strconv.Itoa(os.Getpid())
})

// A Scope is where a process ID has its meaning.
type Scope struct {
	Boot      string `json:"boot"`
	Namespace uint64 `json:"pid_namespace"`
}

// Here returns the caller's scope. What cannot be read is left zero.
var Here = sync.OnceValue(func() Scope {
	boot, _ := readFile("/proc/sys/kernel/random/boot_id", nil)
	var st unix.Stat_t
	_ = unix.Stat("/proc/self/ns/pid", &st)
	return Scope{Boot: string(bytes.TrimSpace(boot)), Namespace: st.Ino}
})

// Local reports whether IDs recorded in s can be checked by the caller.
func (s Scope) Local() bool { return s.Boot != "" && s.Namespace != 0 && s == Here() }

// InContainer reports whether the caller has a PID namespace of its own.
func InContainer() bool { return Here().Namespace != initialPIDNamespace }

// Exists reports whether pid is in use, even where hidepid conceals it.
func Exists(pid int) bool {
	if pid <= 0 {
		return false
	}
	_, err := unix.Getpgid(pid)
	return !errors.Is(err, unix.ESRCH)
}

// All lists the processes that the caller can see.
func All() []int {
	if !Usable() {
		return nil
	}
	return numbers("/proc")
}

// Owner returns the effective user of pid.
func Owner(pid int) (uid int, ok bool) {
	var st unix.Stat_t
	if !Usable() || unix.Stat(path(pid, ""), &st) != nil {
		return 0, false
	}
	return int(st.Uid), true
}

func path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func read(pid int, name string, buf []byte) ([]byte, error) {
	if !Usable() {
		return nil, ErrForeign
	}
	return readFile(path(pid, name), buf)
}

func readFile(name string, buf []byte) ([]byte, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	for buf = buf[:0]; ; {
		if len(buf) == cap(buf) {
			buf = append(make([]byte, 0, 2*cap(buf)+512), buf...)
		}
		n, err := unix.Read(fd, buf[len(buf):cap(buf)])
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return nil, err
		// These two fill the buffer if they can. Others come a page at a time.
		case n == 0 || n < cap(buf)-len(buf) && (strings.HasSuffix(name, "/environ") || strings.HasSuffix(name, "/stat")):
			return buf[:len(buf)+n], nil
		default:
			buf = buf[:len(buf)+n]
		}
	}
}

// numbers lists the entries of dir whose names are numbers.
func numbers(dir string) []int {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	return numbersIn(fd)
}

func numbersIn(fd int) []int {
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
