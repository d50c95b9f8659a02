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
func findProgram(name string) (string, error) {
	path, err := supervisor.LookPath(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	f := report.Failure{Err: err, Status: exitNotFound}
	names := subcommandNames()
	_, statErr := os.Stat(name)
	switch near := text.Nearest(name, names); {
	case statErr == nil && strings.HasSuffix(name, ".py"):
		f.Hint = "write 'gpurun python " + name + "'"
	case statErr == nil:
		f.Hint = "write ./" + name + " for the file in this directory"
	case looksLikeValue(name):
		f.Hint = "if that is an option's value, write it as in --min-free 6G, --wait-timeout 30 or --devices 0,1"
	case strings.Index(name, "=") > 0:
		f.Hint = "set variables before gpurun, or write 'gpurun env " + name + " COMMAND'"
	case strings.Contains(name, " "):
		f.Hint = "for a shell command line, write gpurun sh -c '...'"
	case name == "help" || name == "version":
		f.Hint = "write 'gpurun --" + name + "'"
	case near != "":
		f.Hint = "did you mean 'gpurun " + near + "'?"
	}
	return "", f
}

// looksLikeValue spots the 30 of `gpurun --wait 30`, which was not meant as a job.
func looksLikeValue(word string) bool { return word != "" && word[0] >= '0' && word[0] <= '9' }

func isProgram(name string) bool {
	_, err := supervisor.LookPath(name)
	return !errors.Is(err, fs.ErrNotExist)
}
