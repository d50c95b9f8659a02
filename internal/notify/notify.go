// Package notify runs the command of --notify.
//
// Each event has a notifier: a copy of this program that supervises the command. So
// the command is neither the job's nor in its way, and is ended on time even if
// gpurun has gone.
package notify

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
	"github.com/gpurun/gpurun/internal/ui"
)

const (
	// Limit is how long the command may run for one event.
	Limit = 30 * time.Second
	// slack is for a notifier to start, and to kill what outlasts the Limit.
	slack = 5 * time.Second
	// look is how often a wait looks at its context.
	look = 50 * time.Millisecond
)

// An Event is the value of GPURUN_EVENT.
type Event string

// The events.
const (
	Start Event = "start"
	End   Event = "end"
	Idle  Event = "idle"
	Yield Event = "yield"
)

// An order is all that a notifier is told. With it come stderr, and the socket of
// the notifier before it, if there is one. Text that need not be UTF-8 is in bytes.
type order struct {
	Command, Report []byte
	Env             [][]byte
	// Job and JSON are as in ui.Log.
	Job  string
	JSON bool
}

// A Command is the user's command. An empty one does nothing. It is safe for
// concurrent use.
type Command struct {
	Line string
	Log  *ui.Log

	mu       sync.Mutex
	last     *spawn.Helper
	deadline time.Time // by which every notifier so far has ended
}

// Send has the command run with a report on its stdin, once it has finished for the
// earlier events. It does not wait for that.
func (c *Command) Send(event Event, report func() []byte) {
	if c.Line == "" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.start(event, report()); err != nil {
		c.Log.Warn("notify", "the --notify command was not run: "+err.Error())
	}
}

func (c *Command) start(event Event, report []byte) error {
	notifier, err := spawn.Notifier.Start()
	if err != nil {
		return err
	}
	files := []int{unix.Stderr}
	if c.last != nil {
		files = append(files, c.last.Socket)
		defer unix.Close(c.last.Socket)
	}
	c.last = notifier
	c.deadline = time.Now().Add(max(0, time.Until(c.deadline)) + Limit + slack)
	conn := wire.Conn[order, struct{}]{FD: notifier.Socket}
	return conn.Send(order{Command: []byte(c.Line), Report: report, Env: environment(event), Job: c.Log.Job, JSON: c.Log.JSON}, files...)
}

// environment leaves out GPURUN_NOTIFY, or a command that calls gpurun would never end.
func environment(event Event) (env [][]byte) {
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GPURUN_NOTIFY=") || strings.HasPrefix(entry, "GPURUN_EVENT=")
	})
	for _, entry := range append(inherited, "GPURUN_EVENT="+string(event)) {
		env = append(env, []byte(entry))
	}
	return env
}

// Wait returns when the command has finished for every event. If ctx ends first, the
// command goes on by itself.
func (c *Command) Wait(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last != nil {
		awaitClose(ctx, c.last.Socket, c.deadline)
		c.last.Wait(look)
	}
}

// awaitClose waits for the notifier at the other end of a socket to exit.
func awaitClose(ctx context.Context, socket int, deadline time.Time) {
	conn := wire.Conn[order, struct{}]{FD: socket}
	for ctx.Err() == nil && time.Now().Before(deadline) {
		_, err := conn.Receive(time.Now().Add(look))
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}
