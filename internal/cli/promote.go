package cli

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/ui/text"
)

func promoteCommand() *command {
	return &command{
		Command: cli.Command{
			Name:      "promote",
			ArgsUsage: "JOB...",
			Usage:     "put a queued job first among your own",
			Description: `Put queued jobs first among your own waiters, in the order given. They never go
ahead of another user's turn.

` + aboutJOB + `
Examples:
  gpurun promote lr-0.001
`,
		},
		takesJobs: true,
		run:       promote,
	}
}

func promote(in *invocation) (exit, error) {
	if len(in.args) == 0 {
		return in.refuse(errors.New("name the job to promote"))
	}
	promoted, err := jobs.Promote(in.args)
	if err != nil {
		return 0, err
	}
	in.log.Info("promoted", "promoted "+text.Count(promoted, "job", "jobs"))
	return exitOK, nil
}
