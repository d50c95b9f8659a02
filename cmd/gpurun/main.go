// Command gpurun runs a job on the freest GPU, ends its whole process tree, and
// verifies that its memory came back.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/options"
	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/spawn"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// Set by the linker.
var version, commit = "devel", ""

// An exit is how the process ends: with a code, or by a signal.
type exit = syscall.WaitStatus

const (
	exitOK       exit = 0
	exitProblem  exit = 1 << 8
	exitNoRoom   exit = 75 << 8
	exitHeld     exit = 123 << 8
	exitLimit    exit = 124 << 8
	exitError    exit = 125 << 8
	exitCannot   exit = 126 << 8
	exitNotFound exit = 127 << 8
)

// code returns what a shell would show.
func code(e exit) int {
	if e.Signaled() {
		return 128 + int(e.Signal())
	}
	return e.ExitStatus()
}

var log ui.Log

// A subcommand is run with the words after its name.
type subcommand struct {
	name, usage, summary string
	about                string
	options              options.Table
	run                  func(*options.Values) (exit, error)
}

func subcommands() []subcommand {
	return []subcommand{statusCommand, cancelCommand, cleanCommand, historyCommand, doctorCommand, slurmCommand, completionCommand()}
}

func findSubcommand(name string) (subcommand, bool) {
	all := subcommands()
	if at := slices.IndexFunc(all, func(s subcommand) bool { return s.name == name }); at >= 0 {
		return all[at], true
	}
	return subcommand{}, false
}

func main() {
	if driver.RunProbe() || supervisor.RunKeeper() {
		return
	}
	status := dispatch(os.Args[1:])
	spawn.DropEarlyProbe()
	log.Flush()
	supervisor.Exit(status)
}

func dispatch(args []string) exit {
	if hook := slurm.Context(); hook != "" && len(args) == 0 {
		args = []string{slurmCommand.name, hook}
	}
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, mainHelp())
		failEval()
		return exitError
	}
	sub, ok := findSubcommand(args[0])
	if !ok {
		return launch(args)
	}
	v := sub.options.Parse(args[1:], false)
	if v.Given("help") {
		fmt.Print(sub.help())
		return exitOK
	}
	status, err := sub.run(v)
	if err != nil {
		return fail(err)
	}
	return status
}

// A failure is an error with the next step, and the status to exit with.
type failure struct {
	error
	details []string
	hint    string
	status  exit
}

func (f failure) Unwrap() error { return f.error }

func usageError(err error, command string) error {
	f := failure{error: err, hint: "see '" + command + " --help'", status: exitError}
	// A typing error in a hook would otherwise drain every node that gets a job.
	if slurm.Context() != "" {
		ui.Syslog(true, "the hook did nothing: "+err.Error())
		f.status = exitOK
	}
	return f
}

// noArguments finishes parsing for a subcommand that takes only options.
func noArguments(v *options.Values, name string) error {
	if len(v.Args) > 0 {
		v.Fail(fmt.Errorf("unexpected %q; to run a program named %s, write 'gpurun -- %[2]s'", v.Args[0], name))
	}
	if v.Err() != nil {
		return usageError(v.Err(), "gpurun "+name)
	}
	return nil
}

// fail reports an error, and returns its status.
func fail(err error) exit {
	f := failure{error: err, status: exitError}
	if known, ok := errors.AsType[failure](err); ok {
		f = known
	} else if broken, ok := errors.AsType[*driver.Error](err); ok {
		f.hint = broken.Hint
	} else if refusal, ok := errors.AsType[*placement.Refusal](err); ok && !refusal.Never {
		f.status = exitNoRoom
	} else if _, ok := errors.AsType[*supervisor.ExecError](err); ok {
		if f.status = exitCannot; errors.Is(err, fs.ErrNotExist) {
			f.status = exitNotFound
		}
	}
	log.Error(f.Error())
	for _, line := range f.details {
		log.Warn("detail", line)
	}
	log.Hint(f.hint)
	return f.status
}

func versionLine() string {
	release, revision := version, commit
	if info, ok := debug.ReadBuildInfo(); ok && revision == "" {
		if at := slices.IndexFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "vcs.revision" }); at >= 0 {
			revision = info.Settings[at].Value[:min(12, len(info.Settings[at].Value))]
		}
	}
	if revision == "" {
		revision = "unknown"
	}
	return fmt.Sprintf("gpurun %s (commit %s)", release, revision)
}
