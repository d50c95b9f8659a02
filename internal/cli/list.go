package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/ui"
)

func jobsCommand() *command {
	var o jobsOptions
	return &command{
		Command: cli.Command{
			Name:      "jobs",
			ArgsUsage: "[options] [JOB...]",
			Usage:     "list your live and recent jobs, or a sweep's runs",
			Description: `List your live and recent jobs, each sweep as one line. Given a sweep, list its
runs, with why each failed and the last line of its output. In the bar, # has
succeeded, x has failed, - was cancelled and > is running.

` + aboutJOB + `
Examples:
  gpurun jobs lr --watch
  gpurun jobs lr --csv >results.csv
  gpurun jobs --json | jq '.jobs[] | select(.why == "gpu-oom") | .parameters'
`,
			Flags: flags(
				&option{Name: "watch", Value: toggle(&o.watch), Usage: "show it again every second"},
				&option{Name: "csv", Value: toggle(&o.csv), Usage: "print CSV, with a line for each run"},
				&option{Name: "json", Value: toggle(&o.json), Usage: "print JSON, with an entry for each run"},
			),
		},
		takesJobs: true,
		run:       o.run,
	}
}

type jobsOptions struct{ watch, csv, json bool }

func (o *jobsOptions) run(in *invocation) (exit, error) {
	hasOtherForm := o.json || o.watch
	if o.csv && hasOtherForm {
		return in.refuse(errors.New("--csv does not go with --json or --watch"))
	}
	if !o.watch {
		return exitOK, o.show(in)
	}
	return untilCtrlC(func(ctx context.Context) (exit, error) {
		for ctx.Err() == nil {
			began := time.Now()
			if err := o.show(in); err != nil {
				return 0, err
			}
			// However large the history, most of the time is rest.
			select {
			case <-ctx.Done():
			case <-time.After(max(watchInterval, 4*time.Since(began))):
			}
		}
		return exitOK, nil
	})
}

func (o *jobsOptions) show(in *invocation) error {
	known, err := jobs.Load(in.log)
	if err != nil {
		return err
	}
	listing, err := known.List(in.args)
	if err != nil {
		return err
	}
	// This comes first, since `| head` ends the printing by a signal.
	if !o.watch {
		known.Shown(listing.Jobs)
	}
	if o.csv {
		return listing.WriteCSV(os.Stdout)
	}
	picture, err := o.render(listing, in.log)
	if err == nil {
		_, err = fmt.Print(picture)
	}
	return err
}

func (o *jobsOptions) render(listing jobs.Listing, log *ui.Log) (string, error) {
	const noJobs = "you have no jobs yet"
	switch {
	case o.json:
		content, err := listing.JSON(!o.watch)
		return string(content), err
	case len(listing.Jobs) == 0 && o.watch:
		return ui.Frame(noJobs + "\n"), nil
	case len(listing.Jobs) == 0:
		log.Info("jobs", noJobs)
		return "", nil
	case o.watch:
		picture, err := listing.Draw(ui.WholeScreen())
		return ui.Frame(picture), err
	}
	return listing.Draw(tableScreen())
}
