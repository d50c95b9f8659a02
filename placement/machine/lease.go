package machine

import (
	"context"
	"os"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// CancelSignal is what `gpurun cancel` sends to the holder of a lease, or to a
// waiter. Catch it, as with signal.NotifyContext, and end the job.
const CancelSignal = machine.CancelSignal

// A Request is what a job asks of the machine. Its zero value asks for the freest
// GPU, now.
type Request struct {
	// Count is how many GPUs, all or none. Zero means one.
	Count int
	// Need must be available on each, and Reserve keeps it from later jobs.
	Need    placement.Size
	Reserve bool
	// Exclusive asks for idle GPUs, and keeps later jobs off them.
	Exclusive bool
	// Wait queues until the job fits, or until Deadline if that is not zero. Without
	// it a request waits only for jobs that are being ended.
	Wait     bool
	Deadline time.Time
	// EndsWithin is the longest that the job may take to end, once asked to.
	EndsWithin time.Duration
}

// A Lease is a job's GPUs and its claim on them. The claim lasts until it is released, or
// until every process that has its File open has died.
type Lease struct {
	GPUs []placement.GPU
	// TimeLimit, unless it is zero, is how long the house rules let the job run. Keeping to
	// it is up to the caller.
	TimeLimit time.Duration
	// Warnings say what was wrong with the machine, and did not stop the reservation.
	Warnings []string

	inner *machine.Lease
}

// Reserve chooses GPUs and claims them, under the house rules in /etc/gpurun/policy.toml.
// The error wraps a *placement.Refusal if the request does not fit. From the call on,
// `gpurun cancel` may send the caller [CancelSignal].
//
// If the claims cannot be written, a request that is not exclusive gets a lease
// that claims nothing, and a warning.
func (m *Machine) Reserve(ctx context.Context, r Request) (*Lease, error) {
	var warnings []string
	keepWarning := func(e machine.Event) {
		if e.Kind == machine.Warned {
			warnings = append(warnings, e.Warning.Text)
		}
	}
	lease, err := m.inner.Reserve(ctx, machine.Request{
		Count: r.Count, Need: r.Need, Reserve: r.Reserve, Exclusive: r.Exclusive,
		Wait: r.Wait, Deadline: r.Deadline, EndsWithin: r.EndsWithin, Notify: keepWarning,
	})
	if err != nil {
		return nil, err
	}
	for _, w := range lease.Warnings {
		warnings = append(warnings, w.Text)
	}
	return &Lease{GPUs: lease.GPUs, TimeLimit: lease.Limits.TimeLimit.Value, Warnings: warnings, inner: lease}, nil
}

// A Naming is how CUDA_VISIBLE_DEVICES names the GPUs: "auto", "index" or "uuid", as for --ids.
type Naming string

// Auto gives indices, unless one could name another card.
const Auto = Naming(machine.Auto)

// Environ returns an environment with the CUDA variables and the job's own set.
func (l *Lease) Environ(inherited []string, naming Naming) []string {
	return l.inner.Environ(inherited, machine.Naming(naming))
}

// File returns the file that keeps the claim alive, or nil. Give it to the job's
// supervisor, so that the claim outlasts the caller while the job is being ended.
func (l *Lease) File() *os.File { return l.inner.File() }

// Check begins the check for [Machine.Verify]. Add what is known of the job's processes.
func (l *Lease) Check() cleanup.Check { return l.inner.Check() }

// CheckAfter is Check for a job that package supervisor ran. It fills in all that
// the result tells of the job's processes. top is [supervisor.Job.PID].
func (l *Lease) CheckAfter(top int, r supervisor.Result) cleanup.Check {
	return l.inner.CheckAfter(top, r)
}

// Release gives the GPUs up, and wakes the waiters that now fit. A second Release does
// nothing. Unless [Machine.Verify] has waited for the job's memory, a launch that lacks
// only that memory waits for it, for up to a minute.
func (l *Lease) Release() { l.inner.Release() }
