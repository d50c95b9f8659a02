package rig

import (
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// Keys.
const (
	CtrlC = "\x03"
	CtrlZ = "\x1a"
)

// A Terminal is a real pty with a command as its session leader.
type Terminal struct {
	*Process
	master *os.File

	mu     sync.Mutex
	output string
	seen   int
}

func openTerminal(t testing.TB) (master, tty *os.File) {
	t.Helper()
	master, tty, err := pty.Open()
	Must(t, err)
	Must(t, pty.Setsize(master, &pty.Winsize{Rows: 50, Cols: 80}))
	modes, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)
	Must(t, err)
	// Ctrl-C and Ctrl-Z would discard output that is still on its way, and tests type fast.
	modes.Lflag |= unix.NOFLSH
	Must(t, unix.IoctlSetTermios(int(tty.Fd()), unix.TCSETS, modes))
	return master, tty
}

// Terminal starts a command line on a new terminal.
func (m *Machine) Terminal(line string) *Terminal {
	m.T.Helper()
	cmd := m.With("PS1=ready> ", "HISTFILE=", "INPUTRC=/dev/null").Command(line)
	cmd.SysProcAttr.Setctty = true
	blocking, tty := openTerminal(m.T)
	defer tty.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	Must(m.T, cmd.Start())
	// Closing a file hangs the terminal up only if no read is blocked on it.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	Must(m.T, err)
	Must(m.T, blocking.Close())
	Must(m.T, unix.SetNonblock(fd, true))
	t := &Terminal{Process: &Process{m: m, Line: line, cmd: cmd}, master: os.NewFile(uintptr(fd), "pty")}
	t.watch()
	m.T.Cleanup(t.HangUp)
	go func() {
		buf := make([]byte, 4096)
		for {
			n, err := t.master.Read(buf)
			if err != nil {
				return
			}
			t.mu.Lock()
			t.output += string(buf[:n])
			t.mu.Unlock()
		}
	}()
	return t
}

// Prompt starts an interactive shell, "bash" or "dash", and waits for its prompt.
func (m *Machine) Prompt(shell string) *Terminal {
	m.T.Helper()
	m.Need(shell)
	t := m.Terminal(map[string]string{"bash": "bash --norc --noprofile -i", "dash": "dash -i"}[shell])
	t.Expect("ready> ")
	return t
}

// Type sends keys.
func (t *Terminal) Type(keys string) {
	t.m.T.Helper()
	_, err := t.master.WriteString(keys)
	Must(t.m.T, err)
}

// Enter types a line.
func (t *Terminal) Enter(line string) {
	t.m.T.Helper()
	t.Type(line + "\n")
}

// Output returns all that the terminal has shown.
func (t *Terminal) Output() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.output
}

// Expect waits for each pattern in turn, after what was expected before.
func (t *Terminal) Expect(patterns ...string) {
	t.m.T.Helper()
	for _, pattern := range patterns {
		re := regexp.MustCompile(pattern)
		var at []int
		if !Eventually(Patience, func() bool { at = re.FindStringIndex(t.Output()[t.seen:]); return at != nil }) {
			t.m.T.Fatalf("the terminal never showed %q:\n%s", pattern, t.Output())
		}
		t.seen += at[1]
	}
}

// Refute demands that the terminal has not shown a text.
func (t *Terminal) Refute(text string) {
	t.m.T.Helper()
	if strings.Contains(t.Output(), text) {
		t.m.T.Fatalf("the terminal showed %q:\n%s", text, t.Output())
	}
}

func (t *Terminal) control(f func(fd int)) {
	conn, err := t.master.SyscallConn()
	Must(t.m.T, err)
	Must(t.m.T, conn.Control(func(fd uintptr) { f(int(fd)) }))
}

// Foreground returns the foreground process group.
func (t *Terminal) Foreground() (group int) {
	t.control(func(fd int) {
		id, _ := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
		group = int(id)
	})
	return group
}

// Resize changes the window's size.
func (t *Terminal) Resize(rows, columns uint16) {
	t.control(func(fd int) {
		Must(t.m.T, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
	})
}

// HangUp closes the window.
func (t *Terminal) HangUp() { _ = t.master.Close() }
