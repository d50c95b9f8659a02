package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

// A Client talks to a probe, which it starts when needed. It is for one
// goroutine at a time.
type Client struct {
	// Timeout bounds each query.
	Timeout time.Duration

	probe    *spawn.Helper
	conn     wire.Conn[request, reply]
	serial   int
	unreaped []*spawn.Helper
}

// Start lets the driver start up while the caller does something else.
func (c *Client) Start() error {
	if c.probe != nil {
		return nil
	}
	probe, err := spawn.Probe.Start()
	if err != nil {
		return err
	}
	c.probe = probe
	c.conn = wire.Conn[request, reply]{FD: probe.Socket}
	return nil
}

// Read asks the probe. A failure of the driver is an *Error.
func (c *Client) Read(ctx context.Context, q Query) (Reading, error) {
	if err := c.Start(); err != nil {
		return Reading{}, err
	}
	timeout := c.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline))
	}
	c.serial++
	// The probe answers a little early, with those GPUs that have.
	c.conn.Offer(request{Serial: c.serial, Query: q, Timeout: timeout * 9 / 10})
	return c.awaitReply(ctx, timeout)
}

func (c *Client) awaitReply(ctx context.Context, timeout time.Duration) (Reading, error) {
	// The time left is counted in slices, so that a suspension uses up only one.
	const slice = 50 * time.Millisecond
	for left := timeout; left > 0 && !cancelled(ctx); {
		r, err := c.conn.Receive(time.Now().Add(min(left, slice)))
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			left -= slice
		case err != nil:
			return Reading{}, c.explainCrash()
		case r.Serial != c.serial: // the answer to an abandoned query
		case r.Error != nil:
			c.Stop()
			return Reading{}, r.Error
		default:
			return r.Reading, nil
		}
	}
	if cancelled(ctx) {
		return Reading{}, ctx.Err()
	}
	return Reading{}, &Error{
		Cause: "the NVIDIA driver does not answer",
		Hint:  "look for Xid errors in dmesg; if its GPUs are only slow to wake, raise --driver-timeout",
	}
}

func cancelled(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }

func (c *Client) explainCrash() error {
	// The Go runtime exits with this after a fault in C.
	const runtimeFailure = 2
	// In gpurun, package threads does with this.
	const noThread = 125
	status, reaped := c.probe.Wait(time.Second)
	c.Stop()
	if reaped && status.ExitStatus() == noThread {
		return &Error{Cause: "the process that reads the NVIDIA library cannot start a thread", Hint: "see whether 'ulimit -u' or 'ulimit -v' is used up", NoThread: true}
	}
	how := "failed"
	switch {
	case reaped && status.Signaled():
		how = "was killed by " + unix.SignalName(status.Signal())
	case reaped && status.ExitStatus() != runtimeFailure:
		how = fmt.Sprintf("exited with status %d", status.ExitStatus())
	}
	return &Error{Cause: "the NVIDIA library crashed: the process that reads it " + how, Hint: "see whether nvidia-smi works"}
}

// Stop kills the probe, without waiting. The next Read starts another.
func (c *Client) Stop() {
	if c.probe == nil {
		return
	}
	c.probe.Signal(unix.SIGKILL)
	_ = unix.Close(c.conn.FD)
	c.unreaped = append(c.unreaped, c.probe)
	c.probe = nil
}

// Close stops the probe and reaps it, unless it is stuck in the kernel.
func (c *Client) Close() {
	spawn.DropEarlyProbe() // if it was never asked, it would keep the driver from being unloaded
	c.Stop()
	deadline := time.Now().Add(time.Second)
	for _, probe := range c.unreaped {
		probe.Wait(time.Until(deadline))
	}
	c.unreaped = nil
}
