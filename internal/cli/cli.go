// Package cli turns a command line into a request, and an outcome into a status.
package cli

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/gpurun/gpurun/internal/options"
	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/ui"
)

// A Build names the release.
type Build struct{ Version, Commit string }

var version, commit string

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

// Run carries out a command line, less the program's name.
func Run(build Build, args []string) syscall.WaitStatus {
	version, commit = build.Version, build.Commit
	defer log.Flush()
	return dispatch(args)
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
