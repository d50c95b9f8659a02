package cli

import (
	"context"
	"errors"
	"os/signal"
	"syscall"

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/report/history"
)

// aboutJOB is a paragraph for the help of each subcommand that takes one.
const aboutJOB = `JOB is an ID, a name, the start of an ID, or a pattern of names such as 'lr-*'.
A name means the jobs of that name that are live, or else the latest.
`

// loadJobs returns all of the caller's jobs that the history knows.
func loadJobs() (history.Store, jobs.List, error) {
	store, err := history.Default()
	if err != nil {
		return store, nil, err
	}
	all, err := jobs.Load(store)
	return store, all, err
}

// findJobs returns the jobs that some words mean.
func findJobs(words []string) (history.Store, jobs.List, error) {
	store, all, err := loadJobs()
	if err != nil {
		return store, nil, err
	}
	found, err := all.FindAll(words)
	return store, found, withJobsHint(err)
}

func withJobsHint(err error) error {
	if err == nil {
		return nil
	}
	return report.Failure{Err: err, Hint: "'gpurun status' and 'gpurun history' show your jobs", Status: exitError}
}

// untilCtrlC runs a wait that Ctrl-C ends, and that then ends gpurun as it would any program.
func untilCtrlC(wait func(context.Context) (exit, error)) (exit, error) {
	// So it is for a command that a script has put in the background.
	if signal.Ignored(syscall.SIGINT) {
		return wait(context.Background())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT)
	defer stop()
	status, err := wait(ctx)
	if errors.Is(ctx.Err(), context.Canceled) {
		return exit(syscall.SIGINT), nil
	}
	return status, err
}
