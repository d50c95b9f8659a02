package proc

import (
	"bytes"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// initialPIDNamespace is the kernel's PROC_PID_INIT_INO.
const initialPIDNamespace = 0xEFFFFFFC

// A Scope is where a process ID has its meaning.
type Scope struct {
	Boot      string `json:"boot"`
	Namespace uint64 `json:"pid_namespace"`
}

// Here returns the caller's scope. What cannot be read is left zero.
var Here = sync.OnceValue(func() Scope {
	boot, _ := procfs.ReadFile("/proc/sys/kernel/random/boot_id", nil)
	var namespace unix.Stat_t
	_ = unix.Stat("/proc/self/ns/pid", &namespace)
	return Scope{Boot: string(bytes.TrimSpace(boot)), Namespace: namespace.Ino}
})

// Local reports whether IDs recorded in s can be checked by the caller.
func (s Scope) Local() bool {
	known := s.Boot != "" && s.Namespace != 0
	return known && s == Here()
}

// InContainer reports whether the caller has a PID namespace of its own.
func InContainer() bool { return Here().Namespace != initialPIDNamespace }
