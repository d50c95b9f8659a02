package supervisor

import (
	"encoding/binary"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
)

const (
	// A stopped caller gets SIGCONT this often, and at the end for this long.
	wakeInterval = 100 * time.Millisecond
	wakePatience = 5 * time.Second

	handlerPatience = time.Second

	// The file, an epoll and an eventfd.
	descriptorsForPoller = 3
	// A read of /proc that may hang takes one, its timer another, and the runtime hands over to a
	// third. On a busy machine, each may still be on its way back when the next is wanted.
	spareThreads = 6
)

// RunKeeper does the keeper's work if this process was started as one, and
// then reports true: main must return. Otherwise it does nothing.
func RunKeeper() bool {
	socket, isKeeper := spawn.Keeper.Socket()
	if !isKeeper {
		return false
	}
	k := keeper{conn: wire.Conn[news, order]{FD: socket}}
	if err := k.run(); err != nil {
		_ = k.conn.Send(news{Failed: err.Error()})
	}
	return true
}

// The keeper does everything on the main thread, but for some signal handlers. See tell.
type keeper struct {
	conn       wire.Conn[news, order]
	signals    *sig.Catcher
	tty        *terminal
	launch     launch
	tripwire   tripwire
	execErrors int // a pipe that holds errno if the program could not be executed
	tree       *tree
	callerDied bool
	wakeAt     time.Time // when to continue a caller that may have stopped for the job
}

func (k *keeper) run() error {
	if err := k.prepare(); err != nil {
		return err
	}
	first, err := k.conn.Receive(time.Time{})
	if err != nil {
		return err
	}
	k.launch = unescape.launch(*first.Launch)
	if err := k.startJob(); err != nil {
		return err
	}
	k.supervise()
	k.tree.continueKept()
	k.wakeCaller()
	k.finish()
	return nil
}

func (k *keeper) prepare() (err error) {
	// The keeper must outlive whatever is sent to the job's group.
	k.signals, err = sig.Catch(sig.Catchable())
	if err != nil {
		return err
	}
	k.signals.Unblock()
	if err := checkSpareDescriptors(k.conn.FD); err != nil {
		return err
	}
	spawn.Keeper.Assume(k.conn.FD)
	if err := setSubreaper(true); err != nil {
		return err
	}
	// A stop sent to the job's group may have caught the keeper too.
	_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGCONT), 0, 0, 0)
	spawn.ReserveThreads(spareThreads)
	k.tty = openTerminal()
	return nil
}

// checkSpareDescriptors comes before the first os.File. The Go runtime then opens
// its poller, and crashes if it cannot.
func checkSpareDescriptors(open int) error {
	for range descriptorsForPoller {
		spare, err := unix.Dup(open)
		if err != nil {
			return err
		}
		defer unix.Close(spare)
	}
	return nil
}

func (k *keeper) startJob() error {
	files, err := k.launch.sortFiles(k.conn.Files)
	if err != nil {
		return err
	}
	defer files.closeJobs()
	var execErrors [2]int
	if err := unix.Pipe2(execErrors[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return err
	}
	defer unix.Close(execErrors[1])
	k.tripwire, k.execErrors = files.tripwire, execErrors[0]

	job := spawn.Job{
		Path: k.launch.Path, Args: k.launch.Args, Env: k.launch.Env, State: k.launch.State,
		Streams: files.streams, Dir: files.dir, Tripwire: k.tripwire, Errors: execErrors[1], Terminal: -1,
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
			return
		}
		k.await(next)
	}
}

// wakeCaller is for the end. A caller that stays stopped would keep its claim.
func (k *keeper) wakeCaller() {
	k.tree.reportResumed()
	giveUpAt := time.Now().Add(wakePatience)
	for !k.wakeAt.IsZero() && time.Now().Before(giveUpAt) {
		k.await(giveUpAt)
		k.signals.Pending() // dropped, or await would not sleep
		k.takeOrders()
	}
}

func (k *keeper) await(deadline time.Time) {
	if k.callerDied {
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
	for !k.callerDied {
		o, arrived, err := k.conn.Next()
		switch {
		case err != nil:
			k.outliveCaller()
		case !arrived:
			return
		case o.Action == actLeaveSession:
			// The job's reads of the terminal then fail, where they would stop it again.
			_, _ = unix.Setsid()
		case o.Action == actAwake:
			k.wakeAt = time.Time{}
		default:
			k.tree.obey(o)
		}
	}
}

func (k *keeper) outliveCaller() {
	k.callerDied = true
	k.wakeAt = time.Time{}
	k.tty.reclaim(k.tree.top, k.launch.CallerGroup)
	k.tree.terminate(Terminated, k.launch.Terms.Grace)
}

// relaySignals tells the caller what was sent to the job's group. It reports
// whether any signal was pending.
func (k *keeper) relaySignals() bool {
	events := k.signals.Pending()
	for _, e := range events {
		// The caller's SIGCONT is for a keeper that a SIGSTOP has caught, and not for the job.
		isKeepersOwn := e.Signal == unix.SIGCONT && e.Sender == k.launch.Caller.PID
		if e.Sender == os.Getpid() || isKeepersOwn {
			continue
		}
		if isStop(e.Signal) {
			k.conn.Offer(news{GroupStop: true})
		}
		if e.FromKernel {
			k.conn.Offer(news{Terminal: e.Signal})
		}
		if stopsUnit(e) {
			k.tree.takeUnitAsSignalled()
		}
		k.tree.stops.groupSignalled(e.Signal)
	}
	return len(events) > 0
}

// tell never waits for the caller: a stopped one must not hold up the ending.
func (k *keeper) tell(n news) {
	// The key that ended or stopped the job may be with a handler on another thread. The
	// calling script must hear of it, or it would go on.
	if k.tty != nil && (n.Exited != nil || n.Stopped != 0) {
		proc.AwaitOtherThreads(time.Now().Add(handlerPatience))
	}
	// Signals come first, as they did in fact. That may take a SIGCHLD from the
	// pipe, so leave a wake-up in its place.
	tookSignals := k.relaySignals()
	if tookSignals {
		sig.Wake()
	}
	k.planWake(n)
	k.conn.Offer(escape.news(n))
}

// planWake is for a caller that stopped with the job. It cannot read that the job has
// gone on, so it gets SIGCONT until it answers, or until the job stops again.
func (k *keeper) planWake(n news) {
	switch {
	case n.Resumed && !k.callerDied:
		k.wakeAt = time.Now()
	case n.Stopped != 0:
		k.wakeAt = time.Time{}
	}
}

func (k *keeper) finish() {
	outcome := k.tree.finish()
	// Left armed, it is a last SIGKILL for what may have outrun us.
	if outcome.leftNothing() || k.tree.keepsInGroup() {
		k.tripwire.disarm()
	}
	var errno [4]byte
	n, _ := unix.Read(k.execErrors, errno[:])
	if n == len(errno) {
		outcome.ExecErrno = unix.Errno(binary.NativeEndian.Uint32(errno[:]))
	}
	_ = k.conn.Send(escape.news(news{Done: outcome}))
}

func (o *outcome) leftNothing() bool { return len(o.Survivors) == 0 && !o.Outrun }
