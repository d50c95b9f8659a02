package proc

import (
	"bytes"
	"strconv"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// ThreadOwner returns the PID of the process that a thread belongs to. That of
// a main thread is its own ID. /proc/ID/status has a line such as
//
//	Tgid:	812
func ThreadOwner(thread int) (pid int, ok bool) {
	var buf [2048]byte
	status, _ := procfs.Read(thread, "status", buf[:])
	_, rest, _ := bytes.Cut(status, []byte("\nTgid:\t"))
	number, _, _ := bytes.Cut(rest, []byte("\n"))
	pid, err := strconv.Atoi(string(number))
	return pid, err == nil
}

// NewestPID returns the PID that the caller's namespace gave out last, or 0 if
// the kernel does not say. Until the numbers wrap around, none above it was ever
// in use there.
func NewestPID() int {
	line, _ := procfs.ReadFile("/proc/sys/kernel/ns_last_pid", nil)
	pid, _ := strconv.Atoi(string(bytes.TrimSpace(line)))
	return pid
}

// InGVisor reports whether the kernel is gVisor's, which has a fixed build date:
//
//	Linux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016
//	Linux version 4.19.0-gvisor #1 SMP Sun Jan 10 15:06:54 PST 2016
func InGVisor() bool {
	version, _ := procfs.ReadFile("/proc/version", nil)
	return bytes.Contains(version, []byte("-gvisor ")) || bytes.Contains(version, []byte("#1 SMP Sun Jan 10 15:06:54 PST 2016"))
}

// An Origin tells how a process came by its program.
type Origin struct {
	// Forked means that it has not called exec since it was forked.
	Forked bool
	// Stack is where its stack begins, or 0 if the caller may not know. A fork
	// keeps that address, and an exec draws a new one.
	Stack uint64
}

// ReadOrigin reads fields 9 and 28 of /proc/PID/stat.
func ReadOrigin(pid int) Origin {
	const forkNoExec = 0x40 // the kernel's PF_FORKNOEXEC
	var buf [1024]byte
	line, _ := procfs.Read(pid, "stat", buf[:])
	// The name, which is field 2, may hold blanks and brackets.
	fromThird := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
	if len(fromThird) <= 28-3 {
		return Origin{}
	}
	flags, _ := strconv.ParseUint(string(fromThird[9-3]), 10, 64)
	stack, _ := strconv.ParseUint(string(fromThird[28-3]), 10, 64)
	return Origin{Forked: flags&forkNoExec != 0, Stack: stack}
}
