package launch

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// A wrapper is a program that runs the rest of its arguments as a command.
type wrapper struct {
	names string
	// valued are its options that take the next word.
	valued string
	// operands is how many words of its own come before the command.
	operands int
	// forks means that the command is its child, and does not take its place.
	forks bool
}

var wrappers = []wrapper{
	{names: "env", valued: "-u --unset -C --chdir"},
	{names: "nohup exec command"},
	{names: "nice", valued: "-n --adjustment"},
	{names: "ionice", valued: "-c --class -n --classdata"},
	{names: "stdbuf", valued: "-i -o -e --input --output --error"},
	{names: "numactl", valued: "-N -m -C -i -p --cpunodebind --membind --physcpubind --interleave --preferred"},
	{names: "taskset chrt", operands: 1},
	{names: "prlimit setpriv"},
	{names: "setsid unbuffer", forks: true},
	{names: "timeout", valued: "-s --signal -k --kill-after", operands: 1, forks: true},
	{names: "time", valued: "-f --format -o --output", forks: true},
	{names: "sudo doas", valued: "-u --user -g --group -C -D -p", forks: true},
	{names: "flock", valued: "-w --wait --timeout -E", operands: 1, forks: true},
	{names: "xargs", valued: "-a -d -E -I -L -n -P -s", forks: true},
	{names: "tini dumb-init", forks: true},
	// The operand is "run".
	{names: "conda mamba micromamba", valued: "-n --name -p --prefix --cwd", operands: 1, forks: true},
	{names: "uv poetry pixi pipenv", valued: "-e --environment -p --python --project --directory --with --extra --group", operands: 1, forks: true},
}

// unwrap returns the command that the first word runs, if that is a wrapper.
func unwrap(command []string) (inner []string, forks, found bool) {
	program := filepath.Base(command[0])
	if isShell(program) {
		return unwrapShell(command)
	}
	at := slices.IndexFunc(wrappers, func(w wrapper) bool { return text.Among(program, w.names) })
	if at < 0 {
		return nil, false, false
	}
	w := wrappers[at]
	operands := w.operands
	for i := 1; i < len(command); i++ {
		word := command[i]
		switch {
		case text.Among(word, w.valued):
			i++
		case strings.HasPrefix(word, "-") || strings.Contains(word, "="):
		case operands > 0:
			operands--
		default:
			return command[i:], w.forks, true
		}
	}
	return nil, false, false
}

func isShell(program string) bool { return text.Among(program, "sh bash dash zsh") }

// unwrapShell takes the first words of `sh -c '...'`. That is a guess, for warnings only.
func unwrapShell(command []string) (inner []string, forks, found bool) {
	if len(command) < 3 || !strings.HasPrefix(command[1], "-") || !strings.HasSuffix(command[1], "c") {
		return nil, false, false
	}
	return append([]string{"env"}, strings.Fields(command[2])...), true, true
}

// setsidReturnsAtOnce spots a setsid that would lead the job's group. A leader cannot
// make a session, so setsid forks, and without -w does not wait for its child.
func setsidReturnsAtOnce(command []string) bool {
	for len(command) > 0 {
		inner, forks, _ := unwrap(command)
		if filepath.Base(command[0]) == "setsid" {
			options := command[1 : len(command)-len(inner)]
			return len(inner) > 0 && !slices.ContainsFunc(options, isWaitOption)
		}
		if forks {
			return false
		}
		command = inner
	}
	return false
}

// isWaitOption accepts --wait, -w and -fw.
func isWaitOption(option string) bool { return strings.Contains(option, "w") }

func isScript(command []string) bool {
	return strings.HasSuffix(command[0], ".sh") || isShell(filepath.Base(command[0]))
}
