package cli

import (
	"context"
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/jobs"
)

func awaitCommand() *command {
	var o awaitOptions
	return &command{
		Command: cli.Command{
			Name:      "await",
			ArgsUsage: "JOB... | --all",
			Usage:     "return when your jobs have ended",
			Description: `Return when the jobs have ended, with status 0 or that of the first to fail.
Ctrl-C leaves the jobs alone.

` + aboutJOB + `
Examples:
  gpurun await 'lr-*' && python pick_best.py
  gpurun await --all
`,
			Flags: flags(
				&option{Name: "all", Value: toggle(&o.all), Usage: "your live jobs on this host, and your latest batch there"},
				&option{Name: "timeout", Value: duration(&o.timeout), Usage: "exit 124 after this long, and leave the jobs alone"},
			),
		},
		takesJobs: true,
		run:       o.run,
	}
}

type awaitOptions struct {
	all     bool
	timeout time.Duration
}

func (o *awaitOptions) run(in *invocation) (exit, error) {
	if o.all == (len(in.args) > 0) {
		return in.refuse(errors.New("name the jobs to wait for, or write --all"))
	}
	var deadline time.Time
	if in.given("timeout") {
		deadline = time.Now().Add(o.timeout)
	}
	known, err := jobs.Load(in.log)
	if err != nil {
		return 0, err
	}
	awaited, err := known.ToAwait(in.args)
	if err != nil {
		return 0, err
	}
	return untilCtrlC(func(ctx context.Context) (exit, error) { return exitOK, known.Await(ctx, awaited, deadline) })
}
