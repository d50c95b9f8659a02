package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// verbHint says what is meant by a subcommand of another queue, such as `list`, or returns "".
func verbHint(verb string, args []string) string {
	switch verb {
	case "list", "ls", "ps":
		return "'gpurun jobs' lists your jobs, and 'gpurun status' shows the GPUs and the queue"
	case "queue", "submit":
		if len(args) == 0 {
			return "'gpurun status' shows the queue, and 'gpurun --detach COMMAND' adds to it"
		}
		return "to queue a job, write: gpurun --detach " + text.Quote(args...)
	case "run", "exec":
		return "leave out '" + verb + "': gpurun " + quoteOr(args, "COMMAND")
	case "kill", "stop":
		jobs := slices.DeleteFunc(slices.Clone(args), isShortOption)
		return "to end a job, write: gpurun cancel " + quoteOr(jobs, "JOB")
	}
	return ""
}

// checkVerb is for the verbs that are also programs, as gpurun's first word.
func checkVerb(verb string, args []string, log *ui.Log) error {
	switch {
	case verb == "kill" && !signalsProcesses(args):
		// The program would take the start of a job's ID for a PID.
		err := errors.New("kill is not a subcommand; to run the program, put -- before it")
		return report.Failure{Err: err, Hint: verbHint(verb, args), Status: exitError}
	case len(args) == 0 && slices.Contains([]string{"list", "ls", "ps"}, verb) && isProgram(verb):
		log.Hint("this runs the program " + verb + "; " + verbHint(verb, args))
	}
	return nil
}

// signalsProcesses spots the arguments of `kill -TERM 4711` and `kill -l`.
func signalsProcesses(args []string) bool {
	if len(args) == 0 || !isShortOption(args[0]) {
		return false
	}
	endsInPID := strings.Trim(args[len(args)-1], "-0123456789") == ""
	return len(args) == 1 || endsInPID
}

func isShortOption(word string) bool {
	return strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--")
}

func quoteOr(words []string, placeholder string) string {
	if len(words) == 0 {
		return placeholder
	}
	return text.Quote(words...)
}
