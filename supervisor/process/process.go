// Package process names a Linux process so that it cannot be mistaken for
// another, and signals it by that name.
//
// A PID alone will not do: once a process has been reaped, the kernel may give
// its number to a stranger. An [ID] adds the start time. It can be stored, and
// keeps its meaning within one boot and one PID namespace.
package process

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// An ID names one process for good: a PID is reused, but not with the same
// start time. [ReadStat] gives the ID for a PID.
type ID struct {
	// PID is the process's number in the caller's PID namespace.
	PID int `json:"pid"`
	// Start is when it started, in hundredths of a second since boot. It goes by
	// the host's clock, whichever time namespace the caller is in.
	Start uint64 `json:"start"`
}

// Stat returns the process's state, and false once it has been reaped or if
// /proc does not show it.
func (id ID) Stat() (Stat, bool) {
	s, err := ReadStat(id.PID)
	return s, err == nil && id.startedAt(s.Start)
}

// startedAt compares id with a start time that the caller has just read.
func (id ID) startedAt(start uint64) bool {
	if start+1 == id.Start {
		return procfs.OwnTimeOffset().MayBeEarly(start)
	}
	return start == id.Start
}

// Alive reports whether this very process still runs.
func (id ID) Alive() bool {
	s, ok := id.Stat()
	return ok && !s.Dead()
}

// Age returns how long ago the process started.
func (id ID) Age() time.Duration {
	started := time.Duration(id.Start) * procfs.Tick
	return max(0, procfs.Uptime()-started)
}

// Signal sends signals, in order, to this very process, and never to a
// successor that has its PID. It returns [syscall.ESRCH] if the process is gone.
func (id ID) Signal(signals ...syscall.Signal) error {
	if id.PID <= 0 || id.PID > procfs.MaxPID {
		return unix.ESRCH
	}
	// The pidfd pins whichever process the check below then looks at. Before
	// Linux 5.3 the few microseconds between check and kill stay open.
	send := func(s unix.Signal) error { return unix.Kill(id.PID, s) }
	pidfd, err := unix.PidfdOpen(id.PID, 0)
	if err == nil {
		defer unix.Close(pidfd)
		send = func(s unix.Signal) error { return unix.PidfdSendSignal(pidfd, s, nil, 0) }
	}
	if _, same := id.Stat(); !same {
		return unix.ESRCH
	}
	for _, s := range signals {
		if err := send(s); err != nil {
			return err
		}
	}
	return nil
}
