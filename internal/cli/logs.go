package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
)

func logsCommand() *command {
	var o logsOptions
	return &command{
		Command: cli.Command{
			Name:      "logs",
			ArgsUsage: "[-f] [JOB...]",
			Usage:     "print a detached job's log",
			Description: "Print the log of a detached job, by default the latest.\n\n" + aboutJOB + `
Examples:
  gpurun logs -f
  gpurun logs lr-0.1 | tail
`,
			Flags: flags(&option{Name: "follow", Aliases: short("f"), Value: toggle(&o.follow), Usage: "go on printing until the job has ended"}),
		},
		takesJobs: true,
		run:       o.run,
	}
}

type logsOptions struct{ follow bool }

func (o *logsOptions) run(in *invocation) (exit, error) {
	if err := in.usageError(); err != nil {
		return 0, err
	}
	store, all, err := loadJobs()
	if err != nil {
		return 0, err
	}
	wanted, err := loggedJobs(all, in.args)
	if err != nil {
		return 0, err
	}
	for _, j := range wanted {
		if len(wanted) > 1 {
			fmt.Printf("==> %s <==\n", text.Safe(j.Title()))
		}
		if err := jobs.PrintLog(context.Background(), store, j, os.Stdout, o.follow); err != nil {
			return 0, err
		}
	}
	return exitOK, nil
}

func loggedJobs(all jobs.List, words []string) (jobs.List, error) {
	if len(words) > 0 {
		found, err := all.FindAll(words)
		return found, withJobsHint(err)
	}
	detached := all.Where(jobs.Job.Detached)
	if len(detached) == 0 {
		return nil, report.Failure{Err: errors.New("you have no detached job"), Hint: "start one with 'gpurun --detach COMMAND'", Status: exitError}
	}
	return detached[len(detached)-1:], nil
}
