package cli

import (
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/jobs"
)

func logsCommand() *command {
	o := logsOptions{Excerpt: jobs.Excerpt{Lines: jobs.AllLines}}
	return &command{
		Command: cli.Command{
			Name:      "logs",
			ArgsUsage: "[options] [JOB...]",
			Usage:     "print a detached job's log",
			Description: "Print the log of a detached job, by default the latest.\n\n" + aboutJOB + `
Examples:
  gpurun logs -f
  gpurun logs --failed -n 20 lr
`,
			Flags: flags(
				&option{Name: "follow", Aliases: short("f"), Value: toggle(&o.Follow), Usage: "go on printing until the job has ended"},
				&option{Name: "lines", Aliases: short("n"), Value: parsed("N", &o.Lines, parseLineCount), Usage: "only the last N lines of each"},
				&option{Name: "failed", Value: toggle(&o.failed), Usage: "only those of failed jobs, by default of the latest batch"},
			),
		},
		takesJobs: true,
		run:       o.run,
	}
}

type logsOptions struct {
	jobs.Excerpt
	failed bool
}

func parseLineCount(written string) (int, error) {
	n, err := strconv.ParseUint(written, 10, 62)
	if err != nil {
		return 0, errors.New("write how many lines")
	}
	return int(n), nil
}

func (o *logsOptions) run(in *invocation) (exit, error) {
	known, err := jobs.Load(in.log)
	if err != nil {
		return 0, err
	}
	choose := known.Logged
	if o.failed {
		choose, o.Titled = known.FailedLogged, true
	}
	wanted, err := choose(in.args)
	if err != nil {
		return 0, err
	}
	complete, err := known.PrintLogs(context.Background(), wanted, os.Stdout, o.Excerpt)
	if !complete {
		return exitError, err
	}
	return exitOK, nil
}
