package supervisor

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// A shell passes no signal on, and runs a trap only after the command that it is
// waiting for has ended. So a signal for a shell is also for that command.
type shellKind int

const (
	notShell shellKind = iota
	scriptShell
	interactiveShell
)

var shellNames = []string{"sh", "ash", "bash", "dash", "zsh", "ksh", "mksh", "yash", "csh", "bsd-csh", "tcsh", "fish"}

// isShell goes by the executable, since a script's process has the script's name.
func isShell(p proc.Stat) bool {
	program := proc.Executable(p.PID)
	if program == "" {
		program = p.Name
	}
	if filepath.Base(program) == "busybox" {
		program = firstArgument(p.PID)
	}
	return isShellName(program)
}

func firstArgument(pid int) string {
	args := proc.Cmdline(pid)
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

// isShellName also accepts a login shell's "-bash", and versions such as "zsh-5.9".
func isShellName(path string) bool {
	return slices.Contains(shellNames, strings.Trim(filepath.Base(path), "-.0123456789"))
}

func readShellKind(m *member) shellKind {
	if !isShell(m.Stat) {
		return notShell
	}
	// Job control needs SIGTTOU ignored. A subshell, which has the same
	// arguments, has given that up.
	if m.ignores(unix.SIGTTOU) && startsInteractive(proc.Cmdline(m.PID), isTerminalPath(m.stdin())) {
		return interactiveShell
	}
	return scriptShell
}

// startsInteractive reads a shell's arguments.
func startsInteractive(args []string, stdinIsTerminal bool) bool {
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case slices.Contains([]string{"-o", "-O", "--rcfile", "--init-file"}, arg):
			i++
		case strings.HasPrefix(arg, "--"):
		case !strings.HasPrefix(arg, "-"):
			return false // a script, or the text of -c
		case strings.Contains(arg, "i"):
			return true
		}
	}
	return stdinIsTerminal
}

// commandsToSignal returns the children that a signal for a script's shell is
// also for. Those started with & are left to the trap, if there is one.
func commandsToSignal(shell *member, hasTrap bool) []*member {
	// A shell that is itself in the background starts all commands alike.
	// Twice is better than never.
	if !hasTrap || shell.ignores(unix.SIGINT) {
		return shell.children
	}
	return slices.DeleteFunc(slices.Clone(shell.children), startedInBackground)
}

// startedInBackground looks for the marks of a script's &: SIGINT and SIGQUIT are
// ignored, and stdin is /dev/null. The program may have set handlers since.
func startedInBackground(m *member) bool {
	ignoresINT, ignoresQUIT := m.ignores(unix.SIGINT), m.ignores(unix.SIGQUIT)
	catchesINT, catchesQUIT := m.signals.Caught.Has(unix.SIGINT), m.signals.Caught.Has(unix.SIGQUIT)
	switch {
	case m.shell != notShell:
		// bash and zsh ignore SIGQUIT anywhere.
		return ignoresINT
	case ignoresINT && ignoresQUIT:
		// So does time(1) in the foreground, but not for its command.
		return !slices.ContainsFunc(m.children, diesOfQUIT)
	case catchesINT && catchesQUIT:
		return m.stdin() == "/dev/null" && m.parent.stdin() != "/dev/null"
	case catchesINT:
		return ignoresQUIT
	default:
		return ignoresINT && catchesQUIT
	}
}

func diesOfQUIT(m *member) bool { return !m.ignores(unix.SIGQUIT) && !m.listens(unix.SIGQUIT) }

// throughShells returns m and, if it runs a script, the commands that s is also
// for. Each shell comes before its commands: bash ends a script only if it has
// had the SIGINT that its command died of.
func throughShells(m *member, s unix.Signal) []*member {
	targets := []*member{m}
	if m.shell != scriptShell {
		return targets
	}
	for _, command := range commandsToSignal(m, m.signals.Caught.Has(s)) {
		targets = append(targets, throughShells(command, s)...)
	}
	return targets
}
