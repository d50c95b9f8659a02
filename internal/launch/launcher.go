package launch

import (
	"context"
	"os"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/steer"
	"github.com/gpurun/gpurun/internal/sys/relay"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
	"github.com/gpurun/gpurun/supervisor/process"
)

// A Launcher is what a launch is given. New supplies the real ones.
type Launcher struct {
	Driver Driver
	Ledger Ledger
	Health Health
	// StandAside lists a job that has no GPU.
	StandAside func(Request) Aside
	// NewJob starts a keeper, which waits for its command.
	NewJob func() (Job, error)
	// NewRelay starts a pipe to a detached job's log.
	NewRelay func() (*relay.Relay, error)
	// History opens the user's history for a job.
	History func(job.Submission) History
	// Gate returns what holds a job back until others have succeeded.
	Gate func(after []job.Dependency) (Gate, error)
	// Listen, if set, takes the calls of `gpurun update` for a job.
	Listen func(id string) *steer.Listener
	// FedRuns returns a sweep's runs that are queued or running.
	FedRuns func(sweep string) ([]history.Run, error)
	// Notifier runs the command of --notify.
	Notifier Notifier
	// Accept, if set, tells whoever detached the job that it has its place.
	Accept func() error
	// CountOOMKills begins to count the kernel's out-of-memory kills.
	CountOOMKills func() (since func() int)
	Accounts      Accounts
	// Signals are those that ask the launch to end.
	Signals <-chan syscall.Signal
	// WhoCancels names root, if it is root that cancels a job, and is otherwise "".
	WhoCancels func(id string) string
	Now        func() time.Time
	Log        *ui.Log
}

// A Driver reads the GPUs, as *machine.Machine does.
type Driver interface {
	Snapshot(context.Context) (placement.Snapshot, error)
	Sample(ctx context.Context, uuids []string) (placement.Snapshot, error)
	Recheck(context.Context, []placement.GPU) (placement.Snapshot, error)
	Verify(ctx context.Context, check cleanup.Check, timeout time.Duration) cleanup.Verdict
	Close()
}

// A Ledger has the claims and the queue.
type Ledger interface {
	Reserve(context.Context, machine.Request) (Lease, error)
	Claims(placement.Snapshot) ([]placement.Claim, error)
	Leftovers() ([]process.ID, error)
}

// A Lease is a job's GPUs, and its claim on them.
type Lease struct {
	machine.Grant
	Claim
}

// A Claim is the hold that a *machine.Lease has.
type Claim interface {
	File() *os.File
	Renewed() <-chan *os.File
	Update(machine.Progress)
	SetTimeLimit(time.Duration)
	Ending(deadline time.Time)
	OfferIdle() (waiter machine.Job, wanted bool)
	Yield() <-chan machine.Job
	Release(survivors ...process.ID)
	Requeue(survivors ...process.ID)
}

// noClaim is the zero lease, which claims nothing.
func noClaim() Claim { return &machine.Lease{} }

// A Job is a command under a keeper, as *supervisor.Job is.
type Job interface {
	monitor.Job
	Start(supervisor.Command) error
	Wait() supervisor.Result
	Signal(syscall.Signal)
	TerminateWithin(grace time.Duration)
	SetTimeLimit(time.Duration)
	Hold(*os.File) error
	Depute(process.ID)
	Close()
}

// A History is the past runs of one command, as *history.Recorder has them.
type History interface {
	Learn(context.Context) (history.Lesson, error)
	Track(ctx context.Context, soFar history.Run, keeper process.ID) error
	Add(context.Context, history.Run) error
	AddRefusal(context.Context, history.Run)
	Finish(ctx context.Context, id string) error
}

// A Notifier tells of a job's events, as *notify.Command does.
type Notifier interface {
	Send(event notify.Event, report func() []byte)
	Wait(context.Context)
}

// A Gate holds a job back, as *jobs.Gate does. Its errors say that another job failed.
type Gate interface {
	Pending(context.Context) (ids []string, err error)
	Wait(context.Context) error
}
