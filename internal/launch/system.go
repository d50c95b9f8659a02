package launch

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/steer"
	"github.com/gpurun/gpurun/internal/sys/cgroup"
	"github.com/gpurun/gpurun/internal/sys/relay"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/usage"
)

// New returns a launcher on this machine. It takes over the process's signals.
func New(config machine.Config, log *ui.Log) Launcher {
	// Fewer Ps mean fewer threads, which count against the user's process limit.
	runtime.GOMAXPROCS(1)
	go ledger.Prepare() // while the driver starts
	m := machine.Open(config)
	return Launcher{
		Driver:        m,
		Ledger:        machineLedger{m},
		Health:        &ledger.Ledger{Path: cmp.Or(config.StateDir, ledger.DefaultPath())},
		StandAside:    standAside,
		NewJob:        new(footprint).newJob,
		NewRelay:      func() (*relay.Relay, error) { return relay.Start(os.Stderr) },
		Listen:        steer.Listen,
		Notifier:      &notify.Command{},
		CountOOMKills: func() func() int { return cgroup.CountOOMKills().Since },
		Accounts:      usage.NewRecorder(),
		Signals:       endingSignals(),
		WhoCancels:    jobs.WhoCancels,
		Now:           time.Now,
		Log:           log,
	}.withHistory(history.Default())
}

// In returns the launcher for a job that was read from a store, and so belongs there
// whatever its environment says.
func (l Launcher) In(store history.Store) Launcher { return l.withHistory(store, nil) }

// withHistory takes the user's store, or why there is none.
func (l Launcher) withHistory(store history.Store, err error) Launcher {
	l.History = func(sub job.Submission) History { return history.NewRecorder(store, err, sub) }
	l.FedRuns = store.FedRuns
	l.Gate = func(after []job.Dependency) (Gate, error) { return &jobs.Gate{Store: store, After: after}, err }
	return l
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
