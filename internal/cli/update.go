package cli

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/ui/text"
)

func updateCommand() *command {
	var o updateOptions
	return &command{
		Command: cli.Command{
			Name:      "update",
			ArgsUsage: "JOB... options",
			Usage:     "change a job's time limit or size, or hold it",
			Description: `Change queued or running jobs, or a whole sweep, and return once the change
holds. A job keeps its place in the queue. Once it has started, only its time
limit can change, which counts from its start.

` + aboutJOB + `
Examples:
  gpurun update night --time-limit +4h
  gpurun update lr -m 20G --max-running 2
  gpurun update lr --hold
`,
			Flags: flags(
				&option{Name: "time-limit", Value: &value{placeholder: "DURATION", store: o.storeTimeLimit}, Usage: "the new limit, or as +4h what to add"},
				newSizeOption(&o.Change),
				&option{Name: "max-running", Value: parsed("N", &o.MaxRunning, parseMaxRunning), Usage: "start no run while N of the sweep are running"},
				&option{Name: "hold", Value: toggle(&o.hold), Usage: "keep it from starting"},
				&option{Name: "release", Value: toggle(&o.release), Usage: "let it start again"},
			),
		},
		takesJobs: true,
		run:       o.run,
	}
}

type updateOptions struct {
	job.Change
	hold, release bool
}

func (o *updateOptions) storeTimeLimit(written string) error {
	written, o.Extends = strings.CutPrefix(written, "+")
	limit, err := text.ParseDuration(written)
	o.TimeLimit = &limit
	return err
}

// newSizeOption is --min-free for a job that has been given before.
func newSizeOption(to *job.Change) *option {
	store := func(written string) error {
		var given launchOptions
		err := given.storeMinFree(written)
		to.Size, to.LearnSize = given.Size, given.LearnSize
		return err
	}
	return &option{Name: "min-free", Aliases: short("m"), Value: &value{placeholder: "SIZE", store: store}, Usage: "the new size, or 'auto'"}
}

func (o *updateOptions) run(in *invocation) (exit, error) {
	if o.hold || o.release {
		o.Held = &o.hold
	}
	switch {
	case len(in.args) == 0:
		return in.refuse(errors.New("name the job to update"))
	case o.hold && o.release:
		return in.refuse(errors.New("--hold does not go with --release"))
	case o.String() == "":
		return in.refuse(errors.New("say what to change: --time-limit, --min-free, --max-running, --hold or --release"))
	}
	return exitOK, jobs.Update(in.args, o.Change, in.log)
}
