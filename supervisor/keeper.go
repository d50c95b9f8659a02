package supervisor

import (
	"encoding/binary"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

const (
	wakeInterval = 100 * time.Millisecond
	wakePatience = 5 * time.Second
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
	orphaned bool      // the caller has died
	wakeAt   time.Time // when to continue a caller that may have stopped for the job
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
		// Only a member of the job's group sees what the terminal sends it.
		Joined: k.tty != nil,
	}
	if k.tty != nil && k.launch.Foreground {
		job.Terminal = k.tty.fd
	}
	top, err := job.Start()
	if err != nil {
		return fmt.Errorf("fork: %w", err)
	}
	k.tree = newTree(k.launch.Terms, top, k.tell)
	k.conn.Offer(news{Started: top})
	return nil
}

func (k *keeper) supervise() {
	for {
		k.relaySignals()
		k.takeOrders()
		next, done := k.tree.step()
		if done {
			break
		}
		k.await(next)
	}
	k.tree.releaseKept()
	// A caller that stays stopped would keep its claim.
	k.tree.wake()
	for patience := time.Now().Add(wakePatience); !k.wakeAt.IsZero() && time.Now().Before(patience); {
		k.await(patience)
		k.signals.Pending()
		k.takeOrders()
	}
}

func (k *keeper) await(deadline time.Time) {
	if k.orphaned {
		wire.Await(deadline, k.signals.FD)
		return
	}
	// One SIGCONT would be lost on a caller that is just about to stop.
	if !k.wakeAt.IsZero() && !time.Now().Before(k.wakeAt) {
		_ = k.launch.Caller.Signal(unix.SIGCONT)
		k.wakeAt = time.Now().Add(wakeInterval)
	}
	wire.Await(earliest(deadline, k.wakeAt), k.signals.FD, k.conn.FD)
}

func (k *keeper) takeOrders() {
	for !k.orphaned {
		o, ok, err := k.conn.Next()
		if k.orphaned = err != nil; k.orphaned {
			k.wakeAt = time.Time{}
			k.tty.reclaim(k.tree.top, k.launch.CallerGroup)
			k.tree.terminate(Terminated)
		}
		switch {
		case !ok:
			return
		case o.Action == actLeaveSession:
			_, _ = unix.Setsid()
		case o.Action == actAwake:
			k.wakeAt = time.Time{}
		default:
			k.tree.obey(o)
		}
	}
}

// relaySignals tells the caller what was sent to the job's group. It reports
// whether any signal was pending.
func (k *keeper) relaySignals() bool {
	events := k.signals.Pending()
	for _, e := range events {
		if e.Sender == os.Getpid() {
			continue
		}
		if isStop(e.Signal) {
			k.conn.Offer(news{GroupStop: true})
		}
		if e.Terminal {
			k.conn.Offer(news{Terminal: e.Signal})
		}
		k.tree.groupSignalled(e.Signal)
	}
	return len(events) > 0
}

// tell never waits: a stopped caller must not hold up the ending.
func (k *keeper) tell(n news) {
	// That may take a SIGCHLD from the pipe, so leave a wake-up in its place.
	if k.relaySignals() {
		k.signals.Wake()
	}
	if n.Resumed && !k.orphaned {
		k.wakeAt = time.Now()
	} else if n.Stopped != 0 {
		k.wakeAt = time.Time{}
	}
	k.conn.Offer(n)
}

func (k *keeper) finish() {
	k.tree.announce()
	if k.tree.leftNothing() || k.tree.keepsInGroup() {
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
