package launch

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
	"github.com/gpurun/gpurun/supervisor/process"
)

var card = placement.GPU{UUID: "GPU-a", Name: "Card", Total: 24 * text.GiB, Free: 24 * text.GiB, Listed: true}

// A world stands in for the driver, the ledger, the supervisor and the history.
// A test sets how each behaves, and reads what was done to them, in order.
type world struct {
	// reserve, if set, decides whether the lease is granted.
	reserve func(context.Context, machine.Request) error
	// job is what happens between the job's start and its end.
	job      func(*world) supervisor.Result
	startErr error
	// verify, if set, replaces the verdict "freed".
	verify func(context.Context, cleanup.Check) cleanup.Verdict
	// holds is the job's memory in each sample.
	holds    int64
	lesson   history.Lesson
	oomKills int

	signals chan syscall.Signal
	// told gets the signals that reach the job.
	told  chan syscall.Signal
	lines strings.Builder
	// yield asks a borrower to.
	yield  chan machine.Job
	limits machine.Limits
	grace  time.Duration // of the latest yield

	accounts fakeAccounts

	mu       sync.Mutex
	steps    []string
	request  machine.Request
	command  supervisor.Command
	recorded []history.Run
	events   []notify.Event
}

func (w *world) launch(r Request) report.Outcome {
	w.signals, w.told = make(chan syscall.Signal), make(chan syscall.Signal, 8)
	w.yield = make(chan machine.Job, 1)
	return Launcher{
		Driver: fakeDriver{w}, Ledger: fakeLedger{w}, Signals: w.signals, WhoCancels: func(string) string { return "" }, Now: time.Now, Log: &ui.Log{Out: &w.lines},
		Notifier: fakeNotifier{w}, CountOOMKills: func() func() int { return func() int { return w.oomKills } },
		Accounts: &w.accounts, StandAside: func(Request) Aside { return fakeAside{} },
		NewJob:  func() (Job, error) { w.did("keeper"); return fakeJob{w}, nil },
		History: func(job.Submission) History { return fakeHistory{w} },
	}.Run(r)
}

func (w *world) did(step string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.steps = append(w.steps, step)
}

type fakeAside struct{}

func (fakeAside) Update(ledger.Progress) {}
func (fakeAside) Leave()                 {}

type fakeDriver struct{ *world }

func (fakeDriver) Snapshot(context.Context) (placement.Snapshot, error) {
	return placement.Snapshot{GPUs: []placement.GPU{card}}, nil
}

// The job's one process is the test itself, so that it can be looked up in /proc.
func (d fakeDriver) Sample(context.Context, []string) (placement.Snapshot, error) {
	g := card
	g.Used, g.Free = d.holds, g.Total-d.holds
	g.Processes = []placement.Process{{PID: os.Getpid(), Bytes: d.holds}}
	return placement.Snapshot{GPUs: []placement.GPU{g}}, nil
}

func (d fakeDriver) Verify(ctx context.Context, c cleanup.Check, _ time.Duration) cleanup.Verdict {
	d.did("verify")
	if d.verify != nil {
		return d.verify(ctx, c)
	}
	return cleanup.Verdict{Outcome: cleanup.Freed}
}

func (d fakeDriver) Recheck(ctx context.Context, _ []placement.GPU) (placement.Snapshot, error) {
	return d.Snapshot(ctx)
}

func (fakeDriver) Close() {}

type fakeLedger struct{ *world }

func (l fakeLedger) Reserve(ctx context.Context, r machine.Request) (Lease, error) {
	l.request = r
	if _, err := r.Root(); err != nil {
		return Lease{}, err
	}
	if l.reserve != nil {
		if err := l.reserve(ctx, r); err != nil {
			return Lease{}, err
		}
	}
	l.did("claim")
	gpus := []placement.GPU{card}
	choice := placement.Choice{GPUs: gpus, Shares: []placement.Share{{UUID: card.UUID}}}
	return Lease{machine.Grant{ID: r.ID, Choice: choice, Before: placement.Snapshot{GPUs: gpus}, Claimed: true, Limits: l.limits}, &fakeClaim{world: l.world}}, nil
}

func (fakeLedger) Claims(placement.Snapshot) ([]placement.Claim, error) { return nil, nil }
func (fakeLedger) Leftovers() ([]process.ID, error)                     { return nil, nil }

type fakeClaim struct {
	*world
	released bool
}

func (*fakeClaim) File() *os.File             { return nil }
func (*fakeClaim) Renewed() <-chan *os.File   { return nil }
func (*fakeClaim) Update(machine.Progress)    {}
func (*fakeClaim) SetTimeLimit(time.Duration) {}
func (*fakeClaim) Ending(time.Time)           {}

func (*fakeClaim) OfferIdle() (machine.Job, bool) { return machine.Job{}, false }

func (c *fakeClaim) Yield() <-chan machine.Job { return c.yield }
func (c *fakeClaim) Requeue(...process.ID)     { c.did("requeue") }

func (c *fakeClaim) Release(survivors ...process.ID) {
	switch {
	case c.released:
	case len(survivors) > 0:
		c.did("abandon")
	default:
		c.did("release")
	}
	c.released = true
}

type fakeJob struct{ *world }

func (fakeJob) Keeper() process.ID {
	self, _ := process.ReadStat(os.Getpid())
	return self.ID
}

func (j fakeJob) Start(c supervisor.Command) error {
	j.did("start")
	j.command = c
	return j.startErr
}

func (j fakeJob) Wait() supervisor.Result  { return j.job(j.world) }
func (fakeJob) PID() int                   { return 4_000_000 }
func (fakeJob) Processes() []process.ID    { return nil }
func (j fakeJob) Terminate()               { j.told <- syscall.SIGTERM }
func (j fakeJob) Signal(s syscall.Signal)  { j.told <- s }
func (fakeJob) Hold(*os.File) error        { return nil }
func (fakeJob) SetTimeLimit(time.Duration) {}
func (fakeJob) Depute(process.ID)          {}
func (j fakeJob) Close()                   { j.did("close") }

func (j fakeJob) TerminateWithin(grace time.Duration) {
	j.grace = grace
	j.Terminate()
}

type fakeHistory struct{ *world }

func (h fakeHistory) Learn(context.Context) (history.Lesson, error) {
	if h.lesson.Need == 0 {
		return h.lesson, errors.New("no earlier run")
	}
	return h.lesson, nil
}

func (fakeHistory) Track(context.Context, history.Run, process.ID) error { return nil }
func (fakeHistory) AddRefusal(context.Context, history.Run)              {}
func (fakeHistory) Finish(context.Context, string) error                 { return nil }

func (h fakeHistory) Add(_ context.Context, r history.Run) error {
	h.recorded = append(h.recorded, r)
	return nil
}

type fakeNotifier struct{ *world }

func (n fakeNotifier) Send(e notify.Event, _ func() []byte) { n.events = append(n.events, e) }
func (fakeNotifier) Wait(context.Context)                   {}
