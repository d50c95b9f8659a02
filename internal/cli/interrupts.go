package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/supervisor"
)

// cancelSignal is how `gpurun cancel` reaches a launcher. Unlike SIGTERM, nobody
// else sends or ignores it, so a cancelled waiter can exit 75.
const cancelSignal = syscall.Signal(40)

// interrupts handles signals before and after the job. While it runs, the
// supervisor has all but cancelSignal.
type interrupts struct {
	mu    sync.Mutex
	job   *supervisor.Job
	ended bool
	stop  context.CancelCauseFunc
}

// catchInterrupts returns a context that a signal cancels before the job starts.
func catchInterrupts() (*interrupts, context.Context) {
	ctx, stop := context.WithCancelCause(context.Background())
	in := &interrupts{stop: stop}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, cancelSignal)
	go func() {
		for received := range signals {
			if s, ok := received.(syscall.Signal); ok && (s == cancelSignal || !spawn.Inherited().Ignores(s)) {
				in.handle(s)
			}
		}
	}()
	return in, ctx
}

func (in *interrupts) handle(s syscall.Signal) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.ended && s == syscall.SIGINT:
		in.stop(nil)
	case in.ended: // it asks for what is already under way
	case in.job != nil && s == cancelSignal:
		in.job.Terminate()
	case in.job != nil:
		in.job.Signal(s)
	case s == cancelSignal:
		in.stop(failure{error: errors.New("cancelled; the job was not started"), status: exitNoRoom})
	default:
		in.stop(failure{error: errors.New("interrupted; the job was not started"), status: exit(s)})
	}
}

// start starts the job unless a signal has come. Each signal thus either
// prevents the job or reaches it.
func (in *interrupts) start(ctx context.Context, job *supervisor.Job, c supervisor.Command) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := job.Start(c); err != nil {
		return err
	}
	in.job = job
	return nil
}

// jobEnded returns a context that Ctrl-C cancels.
func (in *interrupts) jobEnded() (ctx context.Context) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ended = true
	ctx, in.stop = context.WithCancelCause(context.Background())
	return ctx
}
