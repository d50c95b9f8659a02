package supervisor

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/internal/sys/spawn"
)

// A terminal is the controlling terminal. A nil one does nothing.
type terminal struct {
	fd    int
	modes *unix.Termios // as they were when the job first got the terminal
}

// openTerminal opens /dev/tty, since stdin may be redirected.
func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	return &terminal{fd: fd}
}

func isTerminalPath(path string) bool {
	return strings.HasPrefix(path, "/dev/pts/") || strings.HasPrefix(path, "/dev/tty") || path == "/dev/console"
}

func (t *terminal) close() {
	if t != nil {
		_ = unix.Close(t.fd)
	}
}

// foreground returns the group that has the terminal, or -1.
func (t *terminal) foreground() int {
	if t == nil {
		return -1
	}
	group, err := unix.IoctlGetUint32(t.fd, unix.TIOCGPGRP)
	if err != nil {
		return -1
	}
	return int(group)
}

func (t *terminal) isOurs() bool { return t.foreground() == unix.Getpgrp() }

func (t *terminal) saveModes() {
	if t.modes == nil {
		t.modes, _ = unix.IoctlGetTermios(t.fd, unix.TCGETS)
	}
}

func (t *terminal) restoreModes() {
	if t != nil && t.modes != nil && t.isOurs() {
		sig.WithoutTTOU(func() { _ = unix.IoctlSetTermios(t.fd, unix.TCSETS, t.modes) })
	}
}

// isRaw reports whether a program is reading single keys, as at a REPL's prompt.
func (t *terminal) isRaw() bool {
	if t == nil {
		return false
	}
	modes, err := unix.IoctlGetTermios(t.fd, unix.TCGETS)
	return err == nil && modes.Lflag&unix.ICANON == 0
}

// stopsWriters reports whether output from the background is stopped, as input is.
func (t *terminal) stopsWriters() bool {
	modes, err := unix.IoctlGetTermios(t.fd, unix.TCGETS)
	return err == nil && modes.Lflag&unix.TOSTOP != 0
}

func (t *terminal) give(group int) {
	sig.WithoutTTOU(func() { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) })
}

// isWithJob reports whether the terminal is with the job's group, or with one
// that a shell inside the job made.
func (t *terminal) isWithJob(job int) bool {
	group := t.foreground()
	if group == job {
		return true
	}
	if group <= 1 || group == unix.Getpgrp() {
		return false
	}
	for p := range proc.Lineage(group) {
		if p.PID == os.Getpid() {
			return true
		}
	}
	return false
}

// isWithSibling reports whether the terminal is with the job of another wrapper in
// our group. Bare, both jobs would be in the foreground.
func (t *terminal) isWithSibling() bool {
	top, _ := proc.ReadStat(t.foreground())
	keeper, _ := proc.ReadStat(top.Parent)
	wrapper, err := proc.ReadStat(keeper.Parent)
	return err == nil && keeper.Name == string(spawn.Keeper) && wrapper.Group == unix.Getpgrp()
}

// reclaim moves the terminal from the job to a group. It never takes it from
// anyone else: the user's shell may long have it back.
func (t *terminal) reclaim(job, to int) {
	if t.isWithJob(job) {
		t.give(to)
	}
}

// isDeserted reports whether the foreground group has no member left.
func (t *terminal) isDeserted() bool {
	group := t.foreground()
	_, err := unix.Getpriority(unix.PRIO_PGRP, group)
	return group > 0 && errors.Is(err, unix.ESRCH)
}
