package cli

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/report"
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
			Flags: flags(),
		},
		takesJobs: true,
		run:       promote,
	}
}

func promote(in *invocation) (exit, error) {
	if len(in.args) == 0 {
		in.fail(errors.New("name the job to promote"))
	}
	if err := in.usageError(); err != nil {
		return 0, err
	}
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	state, err := book.Read()
	if err != nil {
		return 0, err
	}
	waiters, err := waitersNamed(state, in.args)
	if err == nil {
		err = book.Promote(waiters)
	}
	if err != nil {
		return 0, report.Failure{Err: err, Hint: "'gpurun status' shows the queue", Status: exitError}
	}
	in.log.Info("promoted", "promoted "+text.Count(len(waiters), "job", "jobs"))
	return exitOK, nil
}

// waitersNamed lets a pattern match running jobs too, as long as it matches a waiter.
func waitersNamed(state ledger.State, words []string) (waiters []ledger.Entry, _ error) {
	for _, word := range words {
		entries, err := jobs.InLedger(state, []string{word})
		if err != nil {
			return nil, err
		}
		before := len(waiters)
		for _, e := range entries {
			if e.Want != nil {
				waiters = append(waiters, e)
			}
		}
		if len(waiters) == before {
			return nil, errors.New("job " + entries[0].ID + " is already running")
		}
	}
	return waiters, nil
}
