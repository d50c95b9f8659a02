package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement/machine"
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
			Flags: flags(&option{Name: "all", Value: toggle(&o.all), Usage: "all of your queued and running jobs on this host"}),
		},
		takesJobs: true,
		run:       o.run,
	}
}

type awaitOptions struct{ all bool }

func (o *awaitOptions) run(in *invocation) (exit, error) {
	if o.all == (len(in.args) > 0) {
		in.fail(errors.New("name the jobs to wait for, or write --all"))
	}
	if err := in.usageError(); err != nil {
		return 0, err
	}
	store, all, err := loadJobs()
	if err != nil {
		return 0, err
	}
	awaited, err := o.choose(all, in.args)
	if err != nil {
		return 0, err
	}
	return untilCtrlC(func(ctx context.Context) (exit, error) { return await(ctx, store, awaited, in.log) })
}

// choose leaves out the job that this command is a part of, which cannot end first.
func (o *awaitOptions) choose(all jobs.List, words []string) (jobs.List, error) {
	others := all.Where(func(j jobs.Job) bool { return j.ID != os.Getenv(machine.JobVariable) })
	if o.all {
		return others.Where(jobs.Job.Live).Where(jobs.OnThisHost), nil
	}
	found, err := others.FindAll(words)
	return found, withJobsHint(err)
}

func await(ctx context.Context, store history.Store, awaited jobs.List, log *ui.Log) (exit, error) {
	ended, err := awaited.Watch(ctx, store, func(now jobs.List) error {
		if log.CanRedraw() {
			log.Live(now.Progress())
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	if log.CanRedraw() {
		log.Info("await", ended.Progress())
	}
	first, failed := ended.FirstFailure()
	if !failed {
		return exitOK, nil
	}
	err = fmt.Errorf("job %s %s", first.Title(), jobs.Fate(first))
	return 0, report.Failure{Err: err, Hint: "see 'gpurun history " + first.ID + "'", Status: jobs.StatusOf(first)}
}
