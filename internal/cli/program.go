package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/supervisor"
)

// findProgram looks the job's program up, and guesses at what was meant.
func findProgram(name string) (string, error) {
	path, err := supervisor.LookPath(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	f := failure{error: err, status: exitNotFound}
	names := subcommandNames()
	_, statErr := os.Stat(name)
	switch near := text.Nearest(name, names); {
	case statErr == nil && strings.HasSuffix(name, ".py"):
		f.hint = "write 'gpurun python " + name + "'"
	case statErr == nil:
		f.hint = "write ./" + name + " for the file in this directory"
	case looksLikeValue(name):
		f.hint = "if that is an option's value, write it as in --min-free 6G, --wait-timeout 30 or --devices 0,1"
	case strings.Index(name, "=") > 0:
		f.hint = "set variables before gpurun, or write 'gpurun env " + name + " COMMAND'"
	case strings.Contains(name, " "):
		f.hint = "for a shell command line, write gpurun sh -c '...'"
	case name == "help" || name == "version":
		f.hint = "write 'gpurun --" + name + "'"
	case near != "":
		f.hint = "did you mean 'gpurun " + near + "'?"
	}
	return "", f
}

// looksLikeValue spots the 30 of `gpurun --wait 30`, which was not meant as a job.
func looksLikeValue(word string) bool { return word != "" && word[0] >= '0' && word[0] <= '9' }

// A delegator is a program that hands its work to a daemon outside the job.
type delegator struct {
	programs []string
	verbs    []string // one of these must be among the arguments, if any is given
	unless   string
	works    string // the form that works
}

var delegators = []delegator{
	{[]string{"docker", "nerdctl"}, []string{"run", "exec", "start", "compose"}, "", "run gpurun inside the container, and mount the state directory"},
	{[]string{"docker-compose"}, nil, "", "run gpurun inside the container, and mount the state directory"},
	{[]string{"tmux"}, nil, "", "put gpurun inside: tmux new 'gpurun COMMAND'"},
	{[]string{"screen"}, nil, "", "put gpurun inside: screen gpurun COMMAND"},
	{[]string{"ray"}, []string{"start"}, "--block", "keep the server in the job: gpurun ray start --block"},
	{[]string{"ray"}, []string{"submit", "exec"}, "", "wrap the server instead: gpurun ray start --block"},
	{[]string{"ollama"}, []string{"run"}, "", "wrap the server instead: gpurun ollama serve"},
	{[]string{"srun"}, nil, "", "put gpurun inside: srun gpurun COMMAND"},
	{[]string{"sbatch"}, nil, "", "put 'exec gpurun COMMAND' in the batch script"},
	{[]string{"ssh"}, nil, "", "put gpurun inside: ssh HOST gpurun COMMAND"},
	{[]string{"systemd-run"}, nil, "--scope", "put gpurun inside: systemd-run gpurun COMMAND"},
}

// delegation reports whether a command's work is beyond reach.
func delegation(command []string) (program, works string, ok bool) {
	for len(command) > 1 && (slices.Contains([]string{"sudo", "env", "nohup", "nice"}, filepath.Base(command[0])) ||
		strings.HasPrefix(command[0], "-") || strings.Contains(command[0], "=")) {
		command = command[1:]
	}
	program = filepath.Base(command[0])
	for _, d := range delegators {
		hasVerb := d.verbs == nil || slices.ContainsFunc(command[1:], func(arg string) bool { return slices.Contains(d.verbs, arg) })
		if slices.Contains(d.programs, program) && hasVerb && (d.unless == "" || !slices.Contains(command, d.unless)) {
			return program, d.works, true
		}
	}
	return "", "", false
}
