package launch

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// An interpreter is a program that runs its stdin unless it is given something else.
type interpreter struct {
	// names is a regular expression.
	names string
	// Options, by their letters or their long names. instead give it other work,
	// fromStdin make its operands arguments, and valued take a value.
	instead, fromStdin, valued string
	// valueJoins means that the rest of a word is the value, as in -Wignore.
	valueJoins bool
	// dashEndsOptions means that `- FILE` runs FILE.
	dashEndsOptions bool
}

var interpreters = []interpreter{
	{names: `(ba|da|a|z|k|mk|c|tc|fi)?sh`, instead: "c --command --help --version", fromStdin: "s", valued: "o O --rcfile --init-file", dashEndsOptions: true},
	{names: `(python|pypy)[0-9.]*t?`, instead: "c m h V --help --version", valued: "W X --check-hash-based-pycs", valueJoins: true},
}

// CheckStdin refuses to detach a command whose script is on stdin. It would find nothing
// there, and succeed. It reads nothing, since stdin may be a loop's.
func CheckStdin(command []string, stdin *os.File) error {
	program, found := runsStdin(command)
	if !found || !hasInput(stdin) {
		return nil
	}
	return report.Failure{
		Err:    fmt.Errorf("cannot detach %s with its script on stdin: a detached job gets no input, so it would run nothing", program),
		Hint:   fmt.Sprintf(`put the script in a file, or write: %s -c "$(cat)"`, program),
		Status: report.OwnError,
	}
}

// runsStdin reports whether a command is an interpreter with no script, behind any wrappers.
func runsStdin(command []string) (program string, found bool) {
	for len(command) > 0 {
		program = filepath.Base(command[0])
		for _, i := range interpreters {
			if matched, _ := regexp.MatchString("^"+i.names+"$", program); matched {
				return program, i.lacksScript(command[1:])
			}
		}
		command, _, _ = unwrap(command)
	}
	return "", false
}

func (i interpreter) lacksScript(args []string) bool {
	fromStdin := false
	for len(args) > 0 && isOption(args[0]) {
		options, takesNext := i.options(args[0])
		if slices.ContainsFunc(options, func(o string) bool { return text.Among(o, i.instead) }) {
			return false
		}
		fromStdin = fromStdin || slices.Contains(options, i.fromStdin)
		args = args[1:]
		if takesNext && len(args) > 0 {
			args = args[1:]
		}
	}
	if i.dashEndsOptions && len(args) > 1 && args[0] == "-" {
		args = args[1:]
	}
	return fromStdin || len(args) == 0 || text.Among(args[0], "- /dev/stdin /dev/fd/0 /proc/self/fd/0")
}

func isOption(word string) bool { return len(word) > 1 && strings.ContainsAny(word[:1], "-+") }

// options splits a word such as -euo, and reports whether the next word is a value.
func (i interpreter) options(word string) (options []string, takesNext bool) {
	if strings.HasPrefix(word, "--") {
		name, _, _ := strings.Cut(word, "=")
		return []string{name}, text.Among(word, i.valued)
	}
	options = strings.Split(word[1:], "")
	at := slices.IndexFunc(options, func(o string) bool { return text.Among(o, i.valued) })
	if at >= 0 && i.valueJoins {
		return options[:at], at == len(options)-1
	}
	return options, at >= 0
}

// hasInput counts a pipe whose writer has yet to write.
func hasInput(stdin *os.File) bool {
	info, err := stdin.Stat()
	if err != nil || info.Mode()&os.ModeDevice != 0 {
		return false
	}
	if info.Mode().IsRegular() {
		position, _ := stdin.Seek(0, io.SeekCurrent)
		return position < info.Size()
	}
	events := []unix.PollFd{{Fd: int32(stdin.Fd()), Events: unix.POLLIN}}
	_, _ = unix.Poll(events, 0)
	return events[0].Revents != unix.POLLHUP
}
