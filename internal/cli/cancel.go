package cli

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
)

func cancelCommand() *command {
	var o cancelOptions
	return &command{
		Command: cli.Command{
			Name:      "cancel",
			ArgsUsage: "JOB... | --queued | --all",
			Usage:     "end your queued or running jobs",
			Description: `End your own jobs, the queued ones first, and return when they are gone. A
running job is ended as by SIGTERM.

` + aboutJOB + `
Examples:
  gpurun cancel 3fa85f64
  gpurun cancel 'lr-*'
  gpurun cancel --queued
`,
			Flags: flags(
				&option{Name: "queued", Value: toggle(&o.queued), Usage: "all of your jobs that are waiting"},
				&option{Name: "all", Value: toggle(&o.all), Usage: "all of your jobs"},
			),
		},
		reserved:  true,
		takesJobs: true,
		run:       o.run,
	}
}

type cancelOptions struct{ queued, all bool }

func (o *cancelOptions) run(in *invocation) (exit, error) {
	byID, byKind := len(in.args) > 0, o.queued || o.all
	if byID == byKind {
		in.fail(errors.New("name the jobs to cancel: either JOB..., or --queued, or --all"))
	}
	if err := in.usageError(); err != nil {
		return 0, err
	}
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	state, err := book.Read()
	if err != nil {
		return 0, err
	}
	entries, err := o.entries(state, in.args)
	if err != nil {
		return 0, report.Failure{Err: err, Hint: "'gpurun status' shows the jobs; nothing was cancelled", Status: exitError}
	}
	if len(entries) == 0 {
		in.log.Info("cancelled", "you have no such job")
		return exitOK, nil
	}

	cancelled, err := book.Cancel(entries)
	if err == nil {
		jobs.AwaitStored(entries)
	}
	if cancelled.Queued > 0 {
		in.log.Info("cancelled", "cancelled "+text.Count(cancelled.Queued, "queued job", "queued jobs"))
	}
	if cancelled.Running > 0 {
		in.log.Info("cancelled", "cancelled "+text.Count(cancelled.Running, "running job", "running jobs"))
	}
	if _, left := errors.AsType[*ledger.LeftoversError](err); left {
		return 0, report.Failure{Err: err, Hint: "run 'gpurun clean'", Status: exitHeld}
	}
	return exitOK, err
}

// entries returns the jobs that the command line names.
func (o *cancelOptions) entries(state ledger.State, words []string) ([]ledger.Entry, error) {
	switch {
	case o.all:
		return ledger.Own(slices.Concat(state.Queue, state.Jobs)), nil
	case o.queued:
		return ledger.Own(state.Queue), nil
	}
	return jobs.InLedger(state, words)
}
