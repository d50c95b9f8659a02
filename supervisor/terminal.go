package supervisor

import (
	"errors"
	"os"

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

func (t *terminal) close() {
	if t != nil {
		_ = unix.Close(t.fd)
	}
}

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

func (t *terminal) ours() bool { return t.foreground() == unix.Getpgrp() }

// aloneInForeground reports whether nobody else needs the terminal. In a script
// or a pipeline the job gets it only on demand, so that Ctrl-C still reaches the
// script and a pager can still read keys.
func (t *terminal) aloneInForeground() bool {
	if !t.ours() || unix.Getpgrp() != os.Getpid() {
		return false
	}
	for fd := range 3 {
		var st unix.Stat_t
		if unix.Fstat(fd, &st) == nil && (st.Mode&unix.S_IFMT == unix.S_IFIFO || st.Mode&unix.S_IFMT == unix.S_IFSOCK) {
			return false
		}
	}
	return true
}

// cannotBeAskedFor reports whether the job would read the terminal with SIGTTIN
// ignored, as inside bash's $(...). Its reads would then fail, and not stop it.
func (t *terminal) cannotBeAskedFor() bool {
	_, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS)
	return err == nil && t.ours() && spawn.Inherited().Ignores(unix.SIGTTIN)
}

func (t *terminal) saveModes() {
	if t.modes == nil {
		t.modes, _ = unix.IoctlGetTermios(t.fd, unix.TCGETS)
	}
}

func (t *terminal) restoreModes() {
	if t != nil && t.modes != nil && t.ours() {
		sig.WithoutTTOU(func() { _ = unix.IoctlSetTermios(t.fd, unix.TCSETS, t.modes) })
	}
}

// raw reports whether a program is reading single keys, as at a REPL's prompt.
func (t *terminal) raw() bool {
	if t == nil {
		return false
	}
	modes, err := unix.IoctlGetTermios(t.fd, unix.TCGETS)
	return err == nil && modes.Lflag&unix.ICANON == 0
}

func (t *terminal) give(group int) {
	sig.WithoutTTOU(func() { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) })
}

// withJob reports whether the terminal is with the job's group, or with one
// that a shell inside the job made.
func (t *terminal) withJob(job int) bool {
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

// withSibling reports whether the terminal is with the job of another wrapper in
// our group. Bare, both jobs would be in the foreground.
func (t *terminal) withSibling() bool {
	top, _ := proc.ReadStat(t.foreground())
	keeper, _ := proc.ReadStat(top.Parent)
	wrapper, err := proc.ReadStat(keeper.Parent)
	return err == nil && keeper.Name == string(spawn.Keeper) && wrapper.Group == unix.Getpgrp()
}

// reclaim moves the terminal from the job to a group. It never takes it from
// anyone else: the user's shell may long have it back.
func (t *terminal) reclaim(job, to int) bool {
	if !t.withJob(job) {
		return false
	}
	t.give(to)
	return true
}

// deserted reports whether the foreground group has no member left.
func (t *terminal) deserted() bool {
	group := t.foreground()
	_, err := unix.Getpriority(unix.PRIO_PGRP, group)
	return group > 0 && errors.Is(err, unix.ESRCH)
}
