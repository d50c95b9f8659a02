package proc

import (
	"bytes"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// The kernel's PF_EXITING and PF_SIGNALED.
const exitingFlags = 0x4 | 0x400

// Exiting reports whether a process is past saving: it has been killed or has
// begun to exit, and will run none of its own code again. That can last, because
// the driver frees GPU memory on the way out.
func Exiting(id ID) bool {
	threads := threadsOf(id.PID)
	// One thread may exit alone, even the main one.
	for _, thread := range threads {
		stat, err := procfs.Read(id.PID, "task/"+strconv.Itoa(thread)+"/stat", nil)
		if err == nil && !threadExits(stat) {
			return false
		}
	}
	_, same := id.Stat()
	return same && len(threads) > 0
}

// threadExits reads fields 9 and 31 of a thread's stat: its flags and its pending
// signals. The kernel turns any fatal signal into a SIGKILL for each thread.
func threadExits(stat []byte) bool {
	const firstField, flagsField, pendingField = 3, 9, 31
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	fields := bytes.Fields(afterName)
	if len(fields) <= pendingField-firstField {
		return false
	}
	flags, _ := strconv.ParseUint(string(fields[flagsField-firstField]), 10, 64)
	pending, _ := strconv.ParseUint(string(fields[pendingField-firstField]), 10, 64)
	killed := pending&(1<<(unix.SIGKILL-1)) != 0
	return killed || flags&exitingFlags != 0
}
