// Package detach runs gpurun again, apart from the terminal, the shell and the
// caller's descriptors, and waits only until that launch has its place.
//
//	caller ── gpurun --detach        stores the invocation, opens the log, exits
//	            └─ gpurun --detach   leads a session, and is an ordinary launch
package detach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
	"github.com/gpurun/gpurun/placement/machine"
)

const (
	// childVariable marks the second process. Its job does not inherit it.
	childVariable = "GPURUN_DETACHED"
	childSocket   = 3
)

// An Order is what the second process cannot tell from its own command line.
type Order struct {
	ID        string
	Log       string
	After     []history.Dependency
	RequeueOf string
}

// A reply is a line that the launch has said, or the news that it has its place.
type reply struct {
	Line     []byte `json:",omitempty"`
	Accepted bool   `json:",omitempty"`
}

// A Refused is a launch that ended before it had a place. It has said why.
type Refused struct{ Status report.Status }

func (r Refused) Error() string {
	return fmt.Sprint("it was refused with status ", report.Code(r.Status))
}

// Open returns the store for detached jobs, unless one could not last or be stored here.
func Open() (history.Store, error) {
	refuse := func(why, hint string) (history.Store, error) {
		return history.Store{}, report.Failure{Err: errors.New("cannot detach a job: " + why), Hint: hint, Status: report.OwnError}
	}
	store, err := history.Default()
	switch {
	case os.Getenv(machine.JobVariable) != "" || isBelowKeeper():
		return refuse("it would be ended with the gpurun job that this runs in", "inside a job, write 'gpurun --wait COMMAND &' and 'wait'")
	case slurmjob.Step() != "":
		return refuse("it would be ended with the Slurm job that this runs in", "submit it with sbatch")
	case os.Getpid() == 1:
		return refuse("it would be ended with this container", "detach the container instead")
	case err != nil:
		return refuse(err.Error(), "a detached job's log and result are kept beside the history")
	}
	return store, nil
}

func isBelowKeeper() bool {
	for p := range proc.Lineage(os.Getppid()) {
		if p.Name == string(spawn.Keeper) {
			return true
		}
	}
	return false
}

// Here returns the invocation of this very process.
func Here(args []string, output string) (history.Invocation, error) {
	dir, err := os.Getwd()
	if err != nil {
		return history.Invocation{}, fmt.Errorf("cannot detach a job from this directory: %w", err)
	}
	if output != "" && output[0] != '/' {
		output = dir + "/" + output
	}
	umask := unix.Umask(0)
	unix.Umask(umask)
	return history.Invocation{Args: args, Env: os.Environ(), Dir: dir, Output: output, Umask: umask}, nil
}

// Start detaches a job, and returns its ID once it is on disk and has its place. What
// the launch says until then goes to stderr.
func Start(store history.Store, in history.Invocation, order Order) (id string, err error) {
	order.ID = machine.NewID()
	err = start(store, in, order)
	if errors.Is(err, slowfs.ErrNoAnswer) {
		return "", fmt.Errorf("cannot store the job: %w", err)
	}
	if err != nil {
		discard(store, order.ID)
	}
	return order.ID, err
}

func start(store history.Store, in history.Invocation, order Order) error {
	log, err := slowfs.Within(context.Background(), history.DetachPatience, func() (*os.File, error) { return openLog(store, order.ID, in.Output) })
	if err != nil {
		return err
	}
	defer log.Close()
	order.Log = log.Name()

	// The second process starts the driver while the disk syncs.
	child, err := startChild(in, log)
	if err != nil {
		return fmt.Errorf("cannot detach the job: %w", err)
	}
	defer unix.Close(child.conn.FD)
	err = slowfs.Do(context.Background(), history.DetachPatience, func() error { return save(store, order.ID, in) })
	if err != nil {
		return err
	}
	return child.handOver(order)
}

func save(store history.Store, id string, in history.Invocation) error {
	if err := store.SaveInvocation(id, in); err != nil {
		return fmt.Errorf("cannot store the job beside %s: %w", store.Dir, err)
	}
	return nil
}

func discard(store history.Store, id string) {
	_ = slowfs.Do(context.Background(), history.DetachPatience, func() error { return store.Discard(id) })
}

func openLog(store history.Store, id, output string) (*os.File, error) {
	if output != "" {
		return openOutput(output)
	}
	log, err := store.CreateLog(id)
	if err != nil {
		return nil, fmt.Errorf("cannot store the job's log %s: %w", store.LogPath(id), err)
	}
	return log, nil
}

// openOutput refuses a terminal or a pipe, which would tie the job to the caller.
func openOutput(path string) (*os.File, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() && path != os.DevNull {
		return nil, fmt.Errorf("--output %s is not a plain file", path)
	}
	// /dev/stdout or a link called "latest" will mean another file to `gpurun logs`.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fmt.Errorf("--output: %w", err)
	}
	return f, nil
}

// A second is the second process, as the first sees it. It does nothing until it has
// its order, and exits if the socket is closed instead.
type second struct {
	*exec.Cmd
	conn wire.Conn[Order, reply]
}

// handOver gives the order, and waits for the answer.
func (child *second) handOver(order Order) error {
	// If it has died already, that shows below.
	_ = child.conn.Send(order)
	for {
		// The launch bounds each of its own waits.
		r, err := child.conn.Receive(time.Time{})
		if errors.Is(err, io.EOF) {
			_ = child.Wait()
			status, _ := child.ProcessState.Sys().(syscall.WaitStatus)
			return Refused{status}
		}
		if err != nil || r.Accepted {
			return err
		}
		_, _ = os.Stderr.Write(r.Line)
	}
}

func startChild(in history.Invocation, log *os.File) (*second, error) {
	if _, err := os.Stat(in.Dir); err != nil {
		return nil, fmt.Errorf("its directory: %w", err)
	}
	keepDescriptorsHere()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(pair[1]), "socket")
	defer socket.Close()
	// The link itself, because an upgrade may have replaced the file.
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{"gpurun"}, in.Args...), Env: append(in.Env, childVariable+"=1"), Dir: in.Dir,
		Stdout: log, Stderr: log, ExtraFiles: []*os.File{socket}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	defer unix.Umask(unix.Umask(in.Umask))
	if err := cmd.Start(); err != nil {
		_ = unix.Close(pair[0])
		return nil, err
	}
	return &second{Cmd: cmd, conn: wire.Conn[Order, reply]{FD: pair[0]}}, nil
}

// keepDescriptorsHere stops the child from inheriting what the caller passed to us. A
// pipe among that would keep ssh or $(...) waiting.
func keepDescriptorsHere() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
}
