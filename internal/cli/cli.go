// Package cli turns a command line into a request, and an outcome into a status.
//
// Each command is a urfave/cli Command in a file of its own, and each option is
// one of its Flags. Parsing, GPURUN_ variables, help and completions all come
// from these, and a test holds docs/reference.md to them.
package cli

import (
	"fmt"
	"os"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/ui"
)

// A command is gpurun itself, or one of its subcommands.
type command struct {
	cli.Command
	run func(*invocation) (exit, error)
	// wraps means that the first word that is no option begins a job's command line.
	wraps bool
	// operands are the words, apart from options, that a shell may complete.
	operands []string
	// takesJobs means that it may complete the names of jobs too.
	takesJobs bool
	// takesMistakes means that it is run even if its options could not be parsed.
	takesMistakes bool
}

// subcommands is in the order of the help. It is a function so that the probe
// and the keeper, which are this binary too, build no table.
func subcommands() []*command {
	return []*command{
		statusCommand(),
		jobsCommand(),
		cancelCommand(),
		cleanCommand(),
		historyCommand(),
		logsCommand(),
		awaitCommand(),
		updateCommand(),
		promoteCommand(),
		requeueCommand(),
		doctorCommand(),
		slurmCommand(),
		completionCommand(),
		helpCommand(),
	}
}

func subcommandNames() []string {
	return lists.Map(subcommands(), func(c *command) string { return c.Name })
}

func commandNamed(commands []*command, name string) *command {
	named, _ := lists.Find(commands, func(c *command) bool { return c.Name == name })
	return named
}

// Run carries out a command line, less the program's name.
func Run(build Build, args []string) syscall.WaitStatus {
	log := new(ui.Log)
	defer log.Flush()
	if detach.IsChild() {
		return runDetached(log)
	}
	if isTask(args) {
		return runTask(args, log)
	}
	// slurm.conf cannot give a hook arguments.
	if len(args) == 0 && slurm.Context() != "" {
		args = []string{"slurm", slurm.Context()}
	}
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, launchCommand().help())
		failEval()
		return exitError
	}

	status, err := dispatch(build, args, log)
	if err != nil {
		failure := report.FailureOf(err)
		failure.Say(log)
		return failure.Status
	}
	return status
}

// dispatch runs the subcommand that the first word names, whatever is on PATH, or else a launch.
func dispatch(build Build, args []string, log *ui.Log) (exit, error) {
	if err := checkVerb(args[0], args[1:], log); err != nil {
		return 0, err
	}
	c := commandNamed(subcommands(), args[0])
	if c == nil {
		c = launchCommand()
	} else {
		args = args[1:]
	}
	in := &invocation{commandLine: c.parse(args), build: build, log: log}
	switch {
	case in.wantsFullHelp:
		fmt.Print(c.fullHelp())
	case in.wantsHelp:
		fmt.Print(c.help())
	case in.mistake != nil && !c.takesMistakes:
		return 0, in.usageError()
	default:
		return c.run(in)
	}
	return exitOK, nil
}

// An invocation is what a command is given to run.
type invocation struct {
	*commandLine
	build Build
	log   *ui.Log
}

// refuse ends a command whose options or arguments make no sense.
func (in *invocation) refuse(mistake error) (exit, error) {
	in.fail(mistake)
	return 0, in.usageError()
}

// usageError returns the first mistake in the command line, or nil.
func (in *invocation) usageError() error {
	if in.mistake == nil {
		return nil
	}
	f := report.Failure{Err: in.mistake, Hint: "see '" + in.command.fullName() + " --help'", Status: exitError}
	// A typing error in a hook would otherwise drain every node that gets a job.
	if slurm.Context() != "" {
		ui.Syslog(true, "the hook did nothing: "+in.mistake.Error())
		f.Status = exitOK
	}
	return f
}

func (c *command) fullName() string {
	if c.wraps {
		return "gpurun"
	}
	return "gpurun " + c.Name
}

type exit = report.Status

const (
	exitOK       = report.OK
	exitProblem  = report.Problem
	exitHeld     = report.Held
	exitError    = report.OwnError
	exitNotFound = report.NotFound
)
