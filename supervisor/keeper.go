package supervisor

import (
	"encoding/binary"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sig"
	"github.com/gpurun/gpurun/internal/spawn"
	"github.com/gpurun/gpurun/internal/wire"
)

// RunKeeper does the keeper's work if this process was started as one, and
// then reports true: main must return. Otherwise it does nothing.
func RunKeeper() bool {
	socket, ok := spawn.Keeper.Socket()
	if ok {
		k := keeper{conn: wire.Conn[news, order]{FD: socket}}
		if err := k.run(); err != nil {
			_ = k.conn.Send(news{Failed: err.Error()})
		}
	}
	return ok
}

// The keeper does everything on the main thread. A signal to the job's group
// is then seen here before the death that it causes.
type keeper struct {
	conn     wire.Conn[news, order]
	signals  *sig.Catcher
	launch   launch
	tty      *terminal
	tree     *tree
	tripwire [2]int
	errors   int
}

// keeperSignals are all that can be caught, less those that the Go runtime and
// libc need. The keeper must outlive whatever is sent to the job's group.
func keeperSignals() (list []unix.Signal) {
	for s := unix.Signal(1); s <= 64; s++ {
		switch s {
		case unix.SIGKILL, unix.SIGSTOP, unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGURG, unix.SIGPROF, 32, 33, 34:
		default:
			list = append(list, s)
		}
	}
	return list
}

func (k *keeper) run() (err error) {
	if k.signals, err = sig.Catch(keeperSignals()...); err != nil {
		return err
	}
	k.signals.Unblock()
	spawn.Keeper.Assume(k.conn.FD)
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming a subreaper: %w", err)
	}
	// A stop sent to the job's group may have caught the keeper too.
	_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGCONT), 0, 0, 0)
	spawn.ReserveThreads(2)
	k.tty = openTerminal()
	warmUp()

	first, err := k.conn.Receive(time.Time{})
	if err != nil {
		return err
	}
	if first.Launch == nil || len(k.conn.Files) < len(k.tripwire) {
		return unix.EMFILE
	}
	k.launch, k.tripwire = *first.Launch, [2]int(k.conn.Files)
	if err := k.start(); err != nil {
		return err
	}
	k.supervise()
	k.finish()
	return nil
}

func (k *keeper) start() error {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return err
	}
	defer unix.Close(pipe[1])
	k.errors = pipe[0]
	job := spawn.Job{
		Path: k.launch.Path.unpack()[0], Args: k.launch.Args.unpack(), Env: k.launch.Env.unpack(),
		State: k.launch.State, Terminal: -1, Tripwire: k.tripwire, Errors: pipe[1],
	}
	if k.tty != nil && k.launch.Foreground {
		job.Terminal = k.tty.fd
	}
	top, err := job.Start()
	if err != nil {
		return fmt.Errorf("fork: %w", err)
	}
	// Only a member of the job's group sees what the terminal sends it.
	if k.tty != nil {
		_ = unix.Setpgid(0, top)
	}
	k.tree = newTree(k.launch.Terms, top, k.tell)
	k.tree.woken = func() { _ = k.launch.Caller.Signal(unix.SIGCONT) }
	k.conn.Offer(news{Started: top})
	return nil
}

func (k *keeper) supervise() {
	socket := k.conn.FD
	for {
		k.relayTerminal()
		for socket >= 0 {
			o, ok, err := k.conn.Next()
			if err != nil {
				socket = -1
				k.callerDied()
			}
			if !ok {
				break
			}
			if o.Action == actLeaveSession {
				_, _ = unix.Setsid()
			}
			k.tree.obey(o)
		}
		next, done := k.tree.step()
		if done {
			return
		}
		// tell may have taken a SIGCHLD from the pipe; it then leaves a wake-up.
		wire.Await(next, k.signals.FD, socket)
	}
}

func (k *keeper) callerDied() {
	k.tty.reclaim(k.tree.top, k.launch.CallerGroup)
	k.tree.terminate(Terminated)
}

// relayTerminal reports whether any signal was pending.
func (k *keeper) relayTerminal() bool {
	events := k.signals.Pending()
	for _, e := range events {
		if e.Terminal {
			k.conn.Offer(news{Terminal: e.Signal})
		}
	}
	return len(events) > 0
}

// tell never waits: a stopped caller must not hold up the ending.
func (k *keeper) tell(n news) {
	if k.relayTerminal() {
		k.signals.Wake()
	}
	k.conn.Offer(n)
}

func (k *keeper) finish() {
	k.tree.announce()
	if len(k.tree.out.Survivors) == 0 {
		disarm(k.tripwire)
	}
	var errno [4]byte
	if n, _ := unix.Read(k.errors, errno[:]); n == len(errno) {
		k.tree.out.ExecErrno = unix.Errno(binary.NativeEndian.Uint32(errno[:]))
	}
	_ = k.conn.Send(news{Done: &k.tree.out})
}

// disarm keeps the tripwire from killing a kept daemon in the job's group.
func disarm(tripwire [2]int) {
	for _, fd := range tripwire {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0)
	}
}
