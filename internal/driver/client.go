// Package driver reads the NVIDIA driver. It is the only importer of go-nvml.
//
// NVML can hang, crash or exit the process, so only the probe loads it: a child
// that answers with snapshots, and that can be abandoned.
package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
	"github.com/gpurun/gpurun/placement"
)

// A Depth is how much a query asks about each GPU.
type Depth int

// The depths.
const (
	// Normal is all that placement needs.
	Normal Depth = iota
	// Brief leaves out names, compute modes and health, and cannot tell whether a
	// card is idle.
	Brief
	// Health is only what Brief leaves out.
	Health
	// Use asks only about memory and processes. Outside Focus, a list is read
	// again only if the card's memory has changed.
	Use
	// Sample is Use, with the utilisation of Focus.
	Sample
	// Full skips nothing.
	Full
)

// A Query says what to read.
type Query struct {
	Depth Depth
	// Focus are UUIDs. If it is set, other GPUs are waited for only briefly.
	Focus []string `json:",omitempty"`
	// Only, if not nil, are the indices of the only cards to touch.
	Only []int
	// Links asks for the topology among these UUIDs.
	Links []string `json:",omitempty"`
}

// A Reading is a snapshot, and what the probe knows of the driver.
type Reading struct {
	placement.Snapshot
	// Finished is when the probe had it, on a clock that all processes share.
	Finished time.Duration
	Version  string `json:",omitempty"` // read in containers, and at depth Full
	// Unlisted says why no process list can be read, if that is so.
	Unlisted string `json:",omitempty"`
	// Unsized means that this driver is known to give no figure for a process.
	Unsized bool `json:",omitempty"`
}

// Age returns how long ago the reading was finished.
func (r Reading) Age() time.Duration { return proc.Uptime() - r.Finished }

// An Error is a failure of the driver as a whole.
type Error struct {
	Cause, Hint string
	// Absent means that the machine has no NVIDIA driver, and not a broken one.
	Absent bool
}

func (e *Error) Error() string { return e.Cause }

type request struct {
	Serial   int
	Query    Query
	Patience time.Duration
}

type reply struct {
	Serial  int
	Reading Reading
	Error   *Error `json:",omitempty"`
}

// A Client talks to a probe, which it starts when needed. It is for one
// goroutine at a time.
type Client struct {
	// Timeout bounds each query.
	Timeout time.Duration

	probe  *spawn.Helper
	conn   wire.Conn[request, reply]
	serial int
	ending []*spawn.Helper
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
	c.probe, c.conn = probe, wire.Conn[request, reply]{FD: probe.Socket}
	return nil
}

// Rehearse prepares for the first reply, while the driver starts.
func Rehearse() {
	wire.Rehearse(request{})
	wire.Rehearse(reply{Reading: Reading{Snapshot: placement.Snapshot{GPUs: make([]placement.GPU, 1)}}})
}

// Read asks the probe. A failure of the driver is an *Error.
func (c *Client) Read(ctx context.Context, q Query) (Reading, error) {
	if err := c.Start(); err != nil {
		return Reading{}, err
	}
	patience := c.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline))
	}
	c.serial++
	// The probe answers a little early, with those GPUs that have.
	c.conn.Offer(request{Serial: c.serial, Query: q, Patience: patience * 9 / 10})

	// The time left is counted in slices, so that a suspension uses up only one.
	const slice = 50 * time.Millisecond
	for left := patience; left > 0 && !errors.Is(ctx.Err(), context.Canceled); {
		r, err := c.conn.Receive(time.Now().Add(min(left, slice)))
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			left -= slice
		case err != nil:
			return Reading{}, c.crashed()
		case r.Serial != c.serial: // the answer to an abandoned query
		case r.Error != nil:
			c.Stop()
			return Reading{}, r.Error
		default:
			return r.Reading, nil
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return Reading{}, ctx.Err()
	}
	return Reading{}, &Error{
		Cause: "the NVIDIA driver does not answer",
		Hint:  "look for Xid errors in dmesg; if its GPUs are only slow to wake, raise --driver-timeout",
	}
}

func (c *Client) crashed() error {
	// Status 2 is the Go runtime's, after a fault in C.
	how := "failed"
	if status, ok := c.probe.Wait(time.Second); ok && status.Signaled() {
		how = "was killed by " + unix.SignalName(status.Signal())
	} else if ok && status.ExitStatus() != 2 {
		how = fmt.Sprintf("exited with status %d", status.ExitStatus())
	}
	c.Stop()
	return &Error{Cause: "the NVIDIA library crashed: the process that reads it " + how, Hint: "see whether nvidia-smi works"}
}

// Stop kills the probe, without waiting. The next Read starts another.
func (c *Client) Stop() {
	if c.probe == nil {
		return
	}
	c.probe.Signal(unix.SIGKILL)
	_ = unix.Close(c.conn.FD)
	c.ending = append(c.ending, c.probe)
	c.probe = nil
}

// Close stops the probe and reaps it, unless it is stuck in the kernel.
func (c *Client) Close() {
	c.Stop()
	deadline := time.Now().Add(time.Second)
	for _, probe := range c.ending {
		probe.Wait(time.Until(deadline))
	}
	c.ending = nil
}
