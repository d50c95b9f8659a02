package cli

import (
	"errors"
	"strings"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sweep"
	"github.com/gpurun/gpurun/internal/ui"
)

// runDetached is the second process of a detached launch. It runs the stored job, and
// does not read its own command line.
func runDetached(log *ui.Log) exit {
	child, err := detach.Resume()
	if err != nil {
		report.FailureOf(err).Say(log)
		return exitError
	}
	defer child.Close()
	configureLog(log, child.Job.Messages)
	log.Out, log.Job = child, child.Job.ID
	if child.Job.IsFeed {
		return sweep.Feed(child, log)
	}
	launcher := newLauncher(child.Job.Spec, log).In(child.Store)
	launcher.Accept = child.Accept
	return runJob(launcher, launch.Request{Job: report.Job{Submission: child.Job}, Admission: child.Admission})
}

// parseStored makes a spec of a job that was stored as a command line.
func parseStored(args, env []string) (job.Spec, error) {
	var o launchOptions
	line := normalize(o.command(), args)
	variables := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	for _, option := range line.command.options() {
		written := line.written[option.Name]
		if written == "" && len(option.EnvVars) > 0 {
			written = variables[option.EnvVars[0]]
		}
		if written != "" {
			_ = option.Value.Set(written) // checkValues has its error
		}
	}
	line.checkValues()
	if len(line.args) == 0 {
		line.fail(errors.New("it has no command"))
	}
	// Its program may have the name of a subcommand that has come since.
	line.separated = true
	o.settleVerbosity(line)
	return o.request(line).Spec, line.mistake
}
