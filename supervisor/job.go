package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

var errNoStatus = errors.New("the job's exit status is unknown")

// A Job is one run of a command. Call New, Start, Wait and Close, in that
// order. The other methods may be called from any goroutine once Start returned.
type Job struct {
	keeper   *spawn.Helper
	keeperID proc.ID
	conn     wire.Conn[order, news]
	signals  *sig.Catcher
	tty      *terminal
	tripwire [2]int
	command  Command

	mu       sync.Mutex // guards the next three, and sending
	requests []order
	injected []unix.Signal
	seen     []proc.ID
	top      atomic.Int64

	// The rest belongs to Wait.
	control
	presses
	strangers []int
	status    *unix.WaitStatus
	cause     Cause
	killAt    time.Time
	tree      *tree // once the keeper has died
	failure   error
	done      *outcome
}

// New starts a keeper, which gets ready while the caller does something else.
func New() (*Job, error) {
	keeper, err := spawn.Keeper.Start()
	if err != nil {
		return nil, err
	}
	s, _ := proc.ReadStat(keeper.PID)
	j := &Job{keeper: keeper, keeperID: s.ID, conn: wire.Conn[order, news]{FD: keeper.Socket}, tty: openTerminal()}
	if err := unix.Pipe2(j.tripwire[:], unix.O_CLOEXEC); err != nil {
		j.tripwire = [2]int{-1, -1}
		j.Close()
		return nil, fmt.Errorf("making a pipe: %w", err)
	}
	warmUp()
	return j, nil
}

// Keeper returns the process from which the whole job descends.
func (j *Job) Keeper() ProcessID { return j.keeperID }

// Start has the keeper run the command. If it returns nil, call Wait.
func (j *Job) Start(c Command) (err error) {
	if slices.ContainsFunc(slices.Concat(c.Args, c.Env, []string{c.Path}), func(s string) bool { return strings.Contains(s, "\x00") }) {
		return &ExecError{c.Path, unix.EINVAL}
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming a subreaper: %w", err)
	}
	j.command = c
	j.strangers = strangers()
	if j.signals, err = sig.Catch(callerSignals...); err != nil {
		return err
	}
	if j.wantsTerminal = j.tty.aloneInForeground() || j.tty.cannotBeAskedFor(); j.wantsTerminal {
		j.tty.saveModes()
	}
	files := j.tripwire[:]
	if c.Hold != nil {
		files = append(files, int(c.Hold.Fd()))
	}
	err = j.conn.Send(order{Launch: &launch{
		Terms: c.terms(), Path: pack(c.Path), Args: pack(c.Args...), Env: pack(c.Env...),
		State: spawn.Inherited(), Foreground: j.wantsTerminal, Caller: self().ID, CallerGroup: unix.Getpgrp(),
	}}, files...)
	if err != nil {
		j.signals.Release()
		return fmt.Errorf("the keeper process did not start: %w", err)
	}
	return nil
}

func (c Command) terms() terms {
	return terms{c.Grace, c.KillTimeout, c.TimeLimit, c.WaitChildren, c.Keep, c.UnlessOpen, cmp.Or(c.Device, c.UnlessOpen)}
}

// Wait returns when the job is gone, or will not go.
func (j *Job) Wait() Result {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	j.signals.Unblock()
	for j.done == nil {
		j.await(j.turn())
	}
	j.takeTerminalBack()
	j.signals.Release()
	if j.done.HasStatus && j.done.Status.Signaled() {
		j.tty.restoreModes()
	}

	r := j.done.Result
	switch {
	case j.done.ExecErrno != 0:
		r.Err = &ExecError{j.command.Path, j.done.ExecErrno}
	case !j.done.HasStatus:
		r.Err = cmp.Or(j.failure, errNoStatus)
	}
	return r
}

func (j *Job) await(deadline time.Time) {
	switch {
	case j.done != nil:
	case j.tree != nil:
		wire.Await(deadline, j.signals.FD)
	default:
		wire.Await(deadline, j.signals.FD, j.conn.FD)
	}
}

// turn handles all that has happened, and returns when it is next due.
func (j *Job) turn() (next time.Time) {
	for _, e := range j.pendingSignals() {
		j.handle(e)
	}
	j.mu.Lock()
	requests := j.requests
	j.requests = nil
	j.mu.Unlock()
	for _, o := range requests {
		j.send(o)
	}
	j.countInterrupts()
	for j.tree == nil && j.done == nil {
		n, ok, err := j.conn.Next()
		if err != nil {
			j.takeOver()
		}
		if !ok {
			break
		}
		j.hear(n)
	}
	if j.tree != nil {
		var done bool
		if next, done = j.tree.step(); done {
			j.finishTakeOver()
		}
	}
	if len(j.deferred) > 0 {
		return time.Now()
	}
	return earliest(next, j.nextCount())
}

func (j *Job) pendingSignals() []sig.Event {
	events := slices.Concat(j.deferred, j.signals.Pending())
	j.deferred = nil
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.injected {
		events = append(events, sig.Event{Signal: s})
	}
	j.injected = nil
	return events
}

func (j *Job) hear(n news) {
	switch {
	case n.Started != 0:
		j.top.Store(int64(n.Started))
		j.reapOthers()
	case n.Failed != "":
		j.failure = errors.New("the job could not be started: " + n.Failed)
	case n.Terminal != 0:
		j.terminalSignalled(n.Terminal)
	case n.GroupStop:
		j.groupStop = true
	case n.Resumed:
		j.order(actAwake, 0)
	case n.Stopped != 0:
		j.jobStopped(n.Stopped)
	case n.Exited != nil:
		if j.status = n.Exited; !j.command.WaitChildren {
			j.takeTerminalBack()
		}
	case n.Ending != nil:
		first := j.killAt.IsZero()
		j.cause, j.killAt = n.Ending.Cause, time.Now().Add(n.Ending.KillIn)
		if first {
			j.notify(Event{Kind: Ending, Deadline: j.killAt})
		}
	case n.Event != nil:
		j.notify(*n.Event)
	case n.Done != nil:
		j.done = n.Done
	}
}

func (j *Job) notify(e Event) {
	if j.command.Notify != nil {
		j.command.Notify(e)
	}
}

func (j *Job) order(a action, s unix.Signal) { j.send(order{Action: a, Signal: s}) }

func (j *Job) send(o order) {
	if j.tree != nil {
		j.tree.obey(o)
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.conn.Offer(o)
}

// Terminate asks the job to end: SIGTERM to the top process, and SIGKILL to all
// after the grace.
func (j *Job) Terminate() { j.Signal(terminateRequest) }

// TerminateWithin is Terminate with the shorter of grace and the Command's. It
// can bring forward the deadline of a job that is already ending.
func (j *Job) TerminateWithin(grace time.Duration) {
	j.mu.Lock()
	j.requests = append(j.requests, order{Action: actTerminateWithin, Grace: max(0, grace)})
	j.mu.Unlock()
	j.signals.Wake()
}

// Signal acts as if the caller had received s. It is for a signal that came
// just before Start took them over.
func (j *Job) Signal(s syscall.Signal) {
	j.mu.Lock()
	j.injected = append(j.injected, s)
	j.mu.Unlock()
	j.signals.Wake()
}

// Hold gives the keeper one more file to keep open, like Command.Hold.
func (j *Job) Hold(f *os.File) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.conn.Send(order{Action: actHold}, int(f.Fd()))
}

// PID returns the top process's PID, or 0 if Wait has not yet heard it.
func (j *Job) PID() int { return int(j.top.Load()) }

// Processes lists the job's live processes, less those that Keep would spare. If
// the keeper has died, that is those listed before and their descendants.
func (j *Job) Processes() []ProcessID {
	j.mu.Lock()
	seen := j.seen
	j.mu.Unlock()

	kept := func(p proc.Stat) bool {
		return p.Parent == j.keeperID.PID && p.PID != j.PID() && j.command.terms().kept(p)
	}
	all := proc.Descendants(proc.Living([]proc.ID{j.keeperID}), kept)
	if !j.keeperID.Alive() {
		all = proc.Living(seen)
		all = append(all, proc.Descendants(all, nil)...)
	}
	seen = make([]proc.ID, len(all))
	for i, p := range all {
		seen[i] = p.ID
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.seen = seen
	return slices.Clone(seen)
}

func (j *Job) hangUp() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.conn.FD >= 0 {
		_ = unix.Close(j.conn.FD)
		j.conn.FD = -1
	}
}

// Close lets the keeper go, and reaps it.
func (j *Job) Close() {
	j.hangUp()
	j.keeper.Signal(unix.SIGCONT)
	j.keeper.Wait(time.Second)
	_ = unix.Close(j.tripwire[0])
	_ = unix.Close(j.tripwire[1])
	j.tty.close()
}
