package proc

import "golang.org/x/sys/unix"

// An Exit tells how a process has ended, although it is another's child. Linux keeps
// that from 6.15 on, for a process that had a descriptor open on it.
type Exit struct{ pidfd int }

// WatchExit must come before the process is reaped. Call Close afterwards.
func WatchExit(id ID) Exit {
	pidfd, err := unix.PidfdOpen(id.PID, 0)
	if err != nil {
		return Exit{-1}
	}
	if _, same := id.Stat(); !same {
		_ = unix.Close(pidfd)
		return Exit{-1}
	}
	return Exit{pidfd}
}

// Status is known once the process has been reaped, if the kernel keeps it.
func (e Exit) Status() (status unix.WaitStatus, known bool) {
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	if unix.IoctlPidfdInfo(e.pidfd, &info) != nil || info.Mask&unix.PIDFD_INFO_EXIT == 0 {
		return 0, false
	}
	return unix.WaitStatus(info.Exit_code), true
}

// Close gives up the descriptor.
func (e Exit) Close() { _ = unix.Close(e.pidfd) }
