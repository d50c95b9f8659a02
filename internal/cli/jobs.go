package cli

import (
	"context"
	"errors"
	"os/signal"
	"syscall"
)

// aboutJOB is a paragraph for the help of each subcommand that takes one.
const aboutJOB = `JOB is an ID, a name, the start of an ID, or a pattern of names such as 'lr-*'.
A name means its latest batch: the jobs of that name that were given together.
`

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
