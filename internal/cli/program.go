package cli

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/supervisor"
)

// findProgram looks the job's program up, and guesses at what was meant.
func findProgram(command []string) (string, error) {
	path, err := supervisor.LookPath(command[0])
	if !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	return "", report.Failure{Err: err, Hint: guessAt(command[0], command[1:]), Status: exitNotFound}
}

// guessAt returns a hint for a program that was not found, or "".
func guessAt(name string, args []string) string {
	info, statErr := os.Stat(name)
	isFile := statErr == nil && !info.IsDir()
	devices, setsDevices := strings.CutPrefix(name, "CUDA_VISIBLE_DEVICES=")
	subcommand := text.Nearest(name, subcommandNames())
	switch {
	case isFile && strings.HasSuffix(name, ".py"):
		return "write 'gpurun python " + name + "'"
	case isFile:
		return "write ./" + name + " for the file in this directory"
	case verbHint(name, args) != "":
		return verbHint(name, args)
	case looksLikeValue(name):
		return "if that is an option's value, write it as in --min-free 6G, --wait-timeout 30 or --devices 0,1"
	case setsDevices && devices != "":
		return "to choose the GPUs yourself, write 'gpurun --devices " + devices + " COMMAND'"
	case strings.Index(name, "=") > 0:
		return "set variables before gpurun, or write 'gpurun env " + name + " COMMAND'"
	case strings.Contains(name, " "):
		return "for a shell command line, write gpurun sh -c '...'"
	case name == "version":
		return "write 'gpurun --version'"
	case subcommand != "":
		return "did you mean 'gpurun " + subcommand + "'?"
	}
	return ""
}

// seemsToHaveJob guesses, after a usage error, whether a command was given. The
// word that ended the options may be only the value of an unknown one.
func seemsToHaveJob(line *commandLine) bool {
	const maxStrayValues = 4
	for range maxStrayValues {
		if len(line.args) == 0 {
			return false
		}
		twoNames := len(line.args) > 1 && looksLikeName(line.args[0]) && looksLikeName(line.args[1])
		if line.separated || twoNames || isProgram(line.args[0]) {
			return true
		}
		line = normalize(line.command, line.args[1:])
	}
	return false
}

func looksLikeName(word string) bool { return !looksLikeValue(word) && !strings.HasPrefix(word, "-") }

// looksLikeValue spots the 30 of `gpurun --wait 30`, which was not meant as a job.
func looksLikeValue(word string) bool { return word != "" && word[0] >= '0' && word[0] <= '9' }

func isProgram(name string) bool {
	_, err := supervisor.LookPath(name)
	return !errors.Is(err, fs.ErrNotExist)
}
