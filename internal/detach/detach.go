// Package detach runs gpurun again, apart from the terminal, the shell and the
// caller's descriptors, and waits only until that launch has its place.
//
//	caller ── gpurun --detach        stores the job, opens the log, exits
//	            └─ gpurun --detach   leads a session, and is an ordinary launch
package detach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/internal/sys/spawn"
	"github.com/gpurun/gpurun/internal/sys/wire"
	"github.com/gpurun/gpurun/internal/ui"
)

const (
	// childVariable marks the second process. Its job does not inherit it.
	childVariable = "GPURUN_DETACHED"
	childSocket   = 3
)

// An order tells the second process which stored job to run.
type order struct {
	// Store is bytes, since JSON would spoil a path that is not UTF-8.
	Store []byte
	ID    string
	job.Admission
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

// FromHere completes a spec with what the job inherits from this very process.
func FromHere(spec job.Spec) (job.Spec, error) {
	dir, err := os.Getwd()
	if err != nil {
		return spec, fmt.Errorf("cannot detach a job from this directory: %w", err)
	}
	if spec.Output != "" && spec.Output[0] != '/' {
		spec.Output = dir + "/" + spec.Output
	}
	umask := unix.Umask(0)
	unix.Umask(umask)
	spec.Caller = job.Caller{Dir: dir, Env: os.Environ(), Umask: umask}
	return spec, nil
}

// Start detaches a job, and returns its ID once it is on disk and has its place. It makes
// an ID for a job that has none. What the launch says until then goes to stderr.
func Start(store history.Store, sub job.Submission, messages *ui.Log) (id string, err error) {
	sub.ID = cmp.Or(sub.ID, machine.NewID())
	second, err := Prepare(store, sub, messages)
	if err != nil {
		return "", err
	}
	return sub.ID, second.HandOver(job.Admission{}, os.Stderr)
}

func save(store history.Store, sub job.Submission) error {
	if err := store.Save(sub); err != nil {
		return fmt.Errorf("cannot store the job beside %s: %w", store.Dir, err)
	}
	return nil
}

func discard(store history.Store, id string) {
	_ = slowfs.Do(context.Background(), history.DetachPatience, func() error { return store.Discard(id) })
}

// ErrOutput is part of an error in opening the file of --output.
var ErrOutput = errors.New("--output")

// OpenLog opens a job's --output, or makes its default log if that is empty.
func OpenLog(store history.Store, id, output string) (*os.File, error) {
	if store.IsAnothers() {
		return nil, fmt.Errorf("cannot store the job beside %s: %w", store.Dir, history.ErrNotOwn)
	}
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
		return nil, fmt.Errorf("%w %s is not a plain file", ErrOutput, path)
	}
	// /dev/stdout or a link called "latest" will mean another file to `gpurun logs`.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrOutput, err)
	}
	return f, nil
}

func startChild(spec job.Submission, log *os.File, messages *ui.Log) (*Second, error) {
	if _, err := os.Stat(spec.Dir); err != nil {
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
		Path: "/proc/self/exe", Args: title(spec), Env: append(slices.Clip(spec.Env), childVariable+"=1"), Dir: spec.Dir,
		Stdout: log, Stderr: log, ExtraFiles: []*os.File{socket}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	// At a shutdown systemd follows SIGTERM with SIGHUP, which would kill a saving trainer.
	// The second process inherits this, and so does its job.
	signal.Ignore(syscall.SIGHUP)
	shelter(cmd, messages)
	if err := cmd.Start(); err != nil {
		_ = unix.Close(pair[0])
		return nil, err
	}
	return &Second{cmd: cmd, conn: wire.Conn[order, reply]{FD: pair[0]}}, nil
}

// title is what ps shows of the second process.
func title(spec job.Submission) []string {
	words := []string{"gpurun", "--detach"}
	if spec.IsFeed {
		words[1] = "--each"
	}
	if spec.Name != "" {
		words = append(words, "--name", spec.Name)
	}
	return append(words, spec.Command...)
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
