package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/service"
	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

var (
	errNotStarted = errors.New("the job has not been started")
	errStarted    = errors.New("a Job runs only once: make another with New")
)

// A Job is one run of a command. Call New, Start, Wait and Close, in that
// order. The other methods may be called from any goroutine once Start returned.
// After Close, the process may run another Job.
type Job struct {
	keeper   *spawn.Helper
	keeperID proc.ID
	witness  *spawn.Witness
	tty      *terminal
	tripwire tripwire

	// Start sets these.
	command       Command
	caller        *caller // the state of Wait
	forgetContext func() bool
	madeSubreaper bool

	top       atomic.Int64
	closeOnce sync.Once

	mu       sync.Mutex // guards the rest, except receiving from conn
	conn     wire.Conn[order, news]
	requests requests
	seen     []proc.ID // by the last call of Processes
}

// requests are what other goroutines have left for Wait.
type requests struct {
	orders  []order
	signals []sig.Event
}

// New starts a keeper, which gets ready while the caller does something else.
func New() (*Job, error) {
	keeper, err := spawn.Keeper.Start()
	if err != nil {
		return nil, err
	}
	stat, _ := proc.ReadStat(keeper.PID)
	j := &Job{keeper: keeper, keeperID: stat.ID, tty: openTerminal(), tripwire: tripwire{-1, -1}}
	j.conn.FD = keeper.Socket
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		j.Close()
		return nil, fmt.Errorf("making a pipe: %w", err)
	}
	j.tripwire = pipe
	j.witness = spawn.StartWitness()
	go j.conn.Prepare()
	return j, nil
}

// Keeper returns the process from which the whole job descends.
func (j *Job) Keeper() ProcessID { return j.keeperID }

// Start has the keeper run the command. If it returns nil, call Wait.
func (j *Job) Start(c Command) error { return j.StartContext(context.Background(), c) }

// StartContext is Start for a job that is to end, as by Terminate, when ctx does.
// If ctx has ended already, nothing is started and the error is its cause.
func (j *Job) StartContext(ctx context.Context, c Command) error {
	switch {
	case j.caller != nil:
		return errStarted
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case c.containsNUL():
		return &ExecError{c.Path, unix.EINVAL}
	}
	dir, err := c.openDir()
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := j.becomeSubreaper(); err != nil {
		return err
	}
	j.command = c
	caller, err := newCaller(j)
	if err != nil {
		return err
	}
	j.keeper.Signal(unix.SIGCONT) // it may have been stopped before SIGCHLD was caught
	if err := j.sendLaunch(c, dir, caller.jobWantsTerminal); err != nil {
		caller.release()
		return fmt.Errorf("the keeper process did not start: %w", err)
	}
	j.caller = caller
	j.forgetContext = context.AfterFunc(ctx, j.Terminate)
	return nil
}

func (j *Job) becomeSubreaper() error {
	if isSubreaper() {
		return nil
	}
	j.madeSubreaper = true
	return setSubreaper(true)
}

// Wait returns when the job is gone, or will not go.
func (j *Job) Wait() Result {
	if j.caller == nil {
		return Result{Err: errNotStarted}
	}
	return j.caller.wait()
}

// Terminate asks the job to end. The top process gets SIGTERM, and so does what
// it would not pass that on to. After the grace, all get SIGKILL.
func (j *Job) Terminate() { j.TerminateWithin(j.command.Grace) }

// TerminateWithin is Terminate with another grace than the Command's. A shorter
// one brings forward the deadline of a job that is already ending.
func (j *Job) TerminateWithin(grace time.Duration) {
	o := order{Action: actTerminate, Grace: max(0, grace)}
	j.mu.Lock()
	j.requests.orders = append(j.requests.orders, o)
	j.mu.Unlock()
	sig.Wake()
}

// Signal acts as if s had been sent to the caller's PID. It is for a signal that
// came just before Start took them over.
func (j *Job) Signal(s syscall.Signal) {
	j.mu.Lock()
	j.requests.signals = append(j.requests.signals, sig.Event{Signal: s})
	j.mu.Unlock()
	sig.Wake()
}

func (j *Job) takeRequests() requests {
	j.mu.Lock()
	defer j.mu.Unlock()
	taken := j.requests
	j.requests = requests{}
	return taken
}

// Hold gives the keeper one more file to keep open, like Command.Hold.
func (j *Job) Hold(f *os.File) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	// Unlike Fd, this is safe against a Close in another goroutine.
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closedErr := raw.Control(func(fd uintptr) { err = j.conn.Send(order{Action: actHold}, int(fd)) })
	return errors.Join(closedErr, err)
}

func (j *Job) offer(o order) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.conn.Offer(o)
}

// PID returns the top process's PID, or 0 if Wait has not yet heard it.
func (j *Job) PID() int { return int(j.top.Load()) }

// Processes lists the job's live processes, less those that would be spared. If
// the keeper has died, that is those listed before and their descendants.
func (j *Job) Processes() []ProcessID {
	all := proc.Descendants(proc.Living([]proc.ID{j.keeperID}), j.isSpared)
	if !j.keeperID.Alive() {
		all = withDescendants(proc.Living(j.lastSeen()))
	}
	var seen, ids []proc.ID
	for _, p := range all {
		seen = append(seen, p.ID)
		if !endsByItself(p) {
			ids = append(ids, p.ID)
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.seen = seen
	return ids
}

func (j *Job) isSpared(p proc.Stat) bool {
	if kind := service.Of(p); kind == service.Shared || kind == service.Cleanup {
		return true
	}
	isOrphan := p.Parent == j.keeperID.PID && p.PID != j.PID()
	return isOrphan && j.command.terms().keeps(p)
}

func (j *Job) lastSeen() []proc.ID {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.seen)
}

// hangUp tells a keeper that still has a job to end it.
func (j *Job) hangUp() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.conn.FD >= 0 {
		_ = unix.Close(j.conn.FD)
		j.conn.FD = -1
	}
}

// Close lets the keeper go, reaps it, and leaves the calling process as it was
// before New. A second call does nothing.
func (j *Job) Close() { j.closeOnce.Do(j.close) }

func (j *Job) close() {
	if j.caller != nil {
		j.forgetContext()
		j.caller.release()
	}
	j.hangUp()
	j.witness.Dismiss()
	j.keeper.Signal(unix.SIGCONT)
	j.keeper.Wait(time.Second)
	j.witness.Reap()
	j.tripwire.close()
	j.tty.close()
	if j.madeSubreaper {
		_ = setSubreaper(false)
	}
}
