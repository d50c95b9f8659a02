// Package proc finds processes in /proc, and reads what it says about them.
package proc

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
	"github.com/gpurun/gpurun/supervisor/process"
)

// MaxPID is the highest PID that the kernel can give out.
const MaxPID = procfs.MaxPID

// initialPIDNamespace is the kernel's PROC_PID_INIT_INO.
const initialPIDNamespace = 0xEFFFFFFC

// ErrForeign means that /proc is missing or numbers another PID namespace.
var ErrForeign = procfs.ErrForeign

// An ID names one process for good.
type ID = process.ID

// Stat is a process's state at one moment.
type Stat = process.Stat

// ReadStat reads /proc/PID/stat.
func ReadStat(pid int) (Stat, error) { return process.ReadStat(pid) }

// Usable reports whether the numbers in /proc are the ones that kill takes.
func Usable() bool { return procfs.Usable() }

// Uptime returns the time since boot.
func Uptime() time.Duration { return procfs.Uptime() }

// A Scope is where a process ID has its meaning.
type Scope struct {
	Boot      string `json:"boot"`
	Namespace uint64 `json:"pid_namespace"`
}

// Here returns the caller's scope. What cannot be read is left zero.
var Here = sync.OnceValue(func() Scope {
	boot, _ := procfs.ReadFile("/proc/sys/kernel/random/boot_id", nil)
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
	return procfs.Numbers("/proc")
}

// Owner returns the effective user of pid.
func Owner(pid int) (uid int, ok bool) {
	var st unix.Stat_t
	if !Usable() || unix.Stat(procfs.Path(pid, ""), &st) != nil {
		return 0, false
	}
	return int(st.Uid), true
}
