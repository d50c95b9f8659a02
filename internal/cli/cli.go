// Package cli turns a command line into a request, and an outcome into a status.
//
// Each command is a urfave/cli Command in a file of its own, and each option is
// one of its Flags. Parsing, GPURUN_ variables, help and completions all come
// from these, and a test holds docs/reference.md to them.
package cli

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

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
	// reserved means that the name is ours even if PATH has a program of that
	// name. No new subcommand may set it: `gpurun NAME` runs that program today.
	reserved bool
}

// subcommands is in the order of the help. It is a function so that the probe
// and the keeper, which are this binary too, build no table.
func subcommands() []*command {
	return []*command{
		statusCommand(),
		cancelCommand(),
		cleanCommand(),
		historyCommand(),
		logsCommand(),
		awaitCommand(),
		promoteCommand(),
		requeueCommand(),
		doctorCommand(),
		slurmCommand(),
		completionCommand(),
		helpCommand(),
	}
}

func subcommandNames() []string {
	var names []string
	for _, c := range subcommands() {
		names = append(names, c.Name)
	}
	return names
}

func commandNamed(commands []*command, name string) *command {
	at := slices.IndexFunc(commands, func(c *command) bool { return c.Name == name })
	if at < 0 {
		return nil
	}
	return commands[at]
}

// findCommand returns the command that the first word of a command line stands for, or nil.
func findCommand(commands []*command, word string) *command {
	c := commandNamed(commands, word)
	yields := c != nil && !c.reserved && isProgram(word)
	if yields {
		return nil
	}
	return c
}

// Run carries out a command line, less the program's name.
func Run(build Build, args []string) syscall.WaitStatus {
	log := new(ui.Log)
	defer log.Flush()
	// slurm.conf cannot give a hook arguments.
	if len(args) == 0 && slurm.Context() != "" {
		args = []string{"slurm", slurm.Context()}
	}
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, launchCommand().help())
		failEval()
		return exitError
	}

	c := findCommand(subcommands(), args[0])
	if c == nil {
		c = launchCommand()
	} else {
		args = args[1:]
	}
	in := &invocation{commandLine: c.parse(args), build: build, log: log}
	if in.wantsHelp {
		fmt.Print(c.help())
		return exitOK
	}
	status, err := c.run(in)
	if err != nil {
		failure := report.FailureOf(err)
		failure.Say(log)
		return failure.Status
	}
	return status
}

// An invocation is what a command is given to run.
type invocation struct {
	*commandLine
	build Build
	log   *ui.Log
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
