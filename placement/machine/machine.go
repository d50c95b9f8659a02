// Package machine is the GPUs of this machine, and the claims on them that all
// users' launchers honour. It supplies what package placement decides on.
//
// [Machine.Reserve] gives a [Lease], queueing for it if asked to. Run the job with
// [Lease.Environ], check its memory with [Machine.Verify], and release the lease.
//
// NVIDIA's library can hang or crash, so it is loaded only in a probe, a second
// copy of the calling program. That program's main must begin by calling [RunProbe].
package machine

import (
	"context"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/placement"
)

// RunProbe does the probe's work if this process was started as one, and then
// reports true: main must return. Otherwise it does nothing.
func RunProbe() bool { return driver.RunProbe() }

// Config is how to reach the machine. Its zero value does as gpurun does.
type Config struct {
	// StateDir holds the claims. By default it is where gpurun looks.
	StateDir string
	// DriverTimeout bounds each answer of the driver. The default is 30 s.
	DriverTimeout time.Duration
}

// A Machine is for one goroutine at a time.
type Machine struct{ inner *machine.Machine }

// Open returns the machine. The driver is started when it is first needed.
func Open(c Config) *Machine { return &Machine{machine.Open(machine.Config(c))} }

// Close ends the probe. Leases stay as they are.
func (m *Machine) Close() { m.inner.Close() }

// Snapshot reads all that is known of every GPU.
func (m *Machine) Snapshot(ctx context.Context) (placement.Snapshot, error) {
	return m.inner.Snapshot(ctx)
}

// Claims returns the running jobs' claims, with the processes of a snapshot that
// each of them owns.
func (m *Machine) Claims(s placement.Snapshot) ([]placement.Claim, error) { return m.inner.Claims(s) }

// Verify waits, for at most timeout, until an ended job's memory is back.
// [Lease.Check] begins the check.
func (m *Machine) Verify(ctx context.Context, check cleanup.Check, timeout time.Duration) cleanup.Verdict {
	return m.inner.Verify(ctx, check, timeout)
}
