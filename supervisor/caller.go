package supervisor

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

var errNoStatus = errors.New("the job's exit status is unknown")

// A caller is the calling process's side of a running job, as a keeper is the
// other. One loop turns signals into orders (signals.go), and follows the keeper's
// news (jobcontrol.go). If the keeper dies, it ends the job itself (takeover.go).
type caller struct {
	job       *Job
	tty       *terminal
	signals   *sig.Catcher
	strangers []int // children that the process had before the job
	jobControl
	forceQuit forceQuit
	deputy    proc.ID

	// What the keeper has told.
	status    *unix.WaitStatus // of the top process
	cause     Cause
	grace     time.Duration
	killAt    time.Time // zero until the job starts to end
	signalled map[proc.ID]bool
	failure   error
	done      *outcome

	tree *tree // once the keeper has died
}

// newCaller takes the process's signals over, until release.
func newCaller(j *Job) (*caller, error) {
	c := &caller{job: j, tty: j.tty, strangers: strangers(), deputy: j.command.Deputy, grace: j.command.Grace, signalled: map[proc.ID]bool{}}
	c.jobWantsTerminal = c.tty.isFreeForJob()
	if c.jobWantsTerminal {
		c.tty.saveModes()
	}
	j.witness.Forget()
	signals, err := sig.Catch(forwardedSignals(j.command.Withhold))
	if err != nil {
		return nil, err
	}
	c.signals = signals
	c.forceQuit = newForceQuit(c.tty, j.command.NoForceQuit)
	return c, nil
}

// release may be called twice.
func (c *caller) release() {
	c.signals.Release()
	c.forceQuit.stopWatching()
	c.job.witness.Dismiss()
}

func (c *caller) wait() Result {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c.signals.Unblock()
	for c.done == nil {
		next := c.turn()
		c.await(next)
	}
	c.takeTerminalBack()
	c.release()
	// These came too late for the job, and too early for the program's own handlers.
	for _, e := range slices.Concat(c.deferred, c.signals.Pending()) {
		c.announceSignal(e.Signal)
	}
	if c.done.HasStatus && c.done.Status.Signaled() {
		c.tty.restoreModes()
	}
	return c.result()
}

func (c *caller) result() Result {
	r := c.done.Result
	switch {
	case c.done.ExecErrno != 0:
		r.Err = &ExecError{c.job.command.Path, c.done.ExecErrno}
	case !c.done.HasStatus:
		r.Err = cmp.Or(c.failure, errNoStatus)
	}
	return r
}

func (c *caller) await(deadline time.Time) {
	if c.done != nil || len(c.deferred) > 0 {
		return
	}
	watch, resumeAt := c.forceQuit.awaited(time.Now())
	// After a takeover the socket is closed, and its number is -1.
	wire.Await(earliest(deadline, resumeAt), c.signals.FD, c.job.conn.FD, watch)
}

// turn handles all that has happened, and returns when it is next due.
func (c *caller) turn() (next time.Time) {
	c.forceQuit.lookForPrompt(c.job.PID())
	// In the other order, a request that came between the two would lose its wake-up.
	pending := c.signals.Pending()
	requests := c.job.takeRequests()
	events := slices.Concat(c.deferred, pending, requests.signals)
	c.deferred = nil
	for _, e := range events {
		c.handleSignal(e)
	}
	for _, o := range requests.orders {
		c.send(o)
	}
	c.takeNews()
	if c.tree == nil {
		return time.Time{}
	}
	next, done := c.tree.step()
	if done {
		c.finishTakeOver()
	}
	return next
}

func (c *caller) takeNews() {
	for c.tree == nil && c.done == nil {
		n, arrived, err := c.job.conn.Next()
		switch {
		case err != nil:
			c.takeOver()
		case !arrived:
			return
		default:
			c.hear(unescape.news(n))
		}
	}
}

func (c *caller) hear(n news) {
	switch {
	case n.Started != 0:
		c.job.top.Store(int64(n.Started))
		c.reapOthers()
	case n.Failed != "":
		c.failure = errors.New("the job could not be started: " + n.Failed)
	case n.Terminal != 0:
		c.terminalSignalledJob(n.Terminal)
	case n.GroupStop:
		c.groupStop = true
	case n.Stopped != 0:
		c.jobStopped(n.Stopped)
	case n.Resumed:
		c.send(order{Action: actAwake})
	case n.Event != nil:
		c.notify(*n.Event)
	case n.Exited != nil:
		c.topExited(n.Exited)
	case n.Deadline != nil:
		c.deadlineSet(*n.Deadline)
	case n.Signalled != nil:
		for _, id := range n.Signalled {
			c.signalled[id] = true
		}
	case n.Done != nil:
		c.done = n.Done
	}
}

func (c *caller) topExited(status *unix.WaitStatus) {
	c.status = status
	if !c.job.command.WaitChildren {
		c.takeTerminalBack()
	}
}

func (c *caller) deadlineSet(d deadline) {
	isFirst := c.killAt.IsZero()
	c.cause, c.grace, c.killAt = d.Cause, d.Grace, d.At.Time()
	if isFirst {
		c.notify(Event{Kind: Ending, Deadline: c.killAt})
	}
}

// cleaningUp reports whether only leftovers remain.
func (c *caller) cleaningUp() bool {
	awaitsChildren := c.job.command.WaitChildren && c.killAt.IsZero()
	return c.status != nil && !awaitsChildren
}

func (c *caller) notify(e Event) {
	if c.job.command.Notify != nil {
		c.job.command.Notify(e)
	}
}

// send gives an order to whoever minds the tree.
func (c *caller) send(o order) {
	if o.Action == actDepute {
		c.deputy = o.Deputy
	}
	if c.tree != nil {
		c.tree.obey(o)
	} else {
		c.job.offer(o)
	}
}

func (c *caller) signalGroup(s unix.Signal) { c.send(order{Action: actSignalGroup, Signal: s}) }
