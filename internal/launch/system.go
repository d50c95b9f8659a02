package launch

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/sys/cgroup"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/usage"
	"github.com/gpurun/gpurun/placement/machine"
)

// New returns a launcher on this machine. It takes over the process's signals.
func New(config machine.Config, log *ui.Log) Launcher {
	// Fewer Ps mean fewer threads, which count against the user's process limit.
	runtime.GOMAXPROCS(1)
	m := machine.Open(config)
	return Launcher{
		Driver:        m,
		Ledger:        machineLedger{m},
		NewJob:        new(footprint).newJob,
		History:       func(command []string) History { return history.NewRecorder(command) },
		Gate:          newGate,
		Notifier:      &notify.Command{},
		CountOOMKills: func() func() int { return cgroup.CountOOMKills().Since },
		Accounts:      usage.NewRecorder(),
		Signals:       endingSignals(),
		Now:           time.Now,
		Log:           log,
	}
}

func newGate(after []history.Dependency) (Gate, error) {
	store, err := history.Default()
	return jobs.Gate{Store: store, After: after}, err
}

type machineLedger struct{ *machine.Machine }

func (l machineLedger) Reserve(ctx context.Context, r machine.Request) (Lease, error) {
	lease, err := l.Machine.Reserve(ctx, r)
	if err != nil {
		return Lease{}, err
	}
	return Lease{lease.Grant, lease}, nil
}

// endingSignals leaves out those that were ignored at the start, as under nohup.
func endingSignals() <-chan syscall.Signal {
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, machine.CancelSignal)
	heeded := make(chan syscall.Signal)
	go func() {
		for received := range caught {
			s, _ := received.(syscall.Signal)
			if s == machine.CancelSignal || !spawn.Inherited().Ignores(s) {
				heeded <- s
			}
		}
	}()
	return heeded
}
