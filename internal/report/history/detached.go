package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const (
	// KeepInvocations is how long after its end a detached job can be run again.
	KeepInvocations = 7 * 24 * time.Hour
	// maxInvocation is above what the kernel passes to a program, once encoded.
	maxInvocation = 16 << 20
	logSuffix     = ".log"
)

// An Invocation is all that it takes to run a detached gpurun again. Its environment
// may hold tokens, so nothing prints it.
type Invocation struct {
	// Args are gpurun's own, less the program's name.
	Args, Env []string
	Dir       string
	// Output is the absolute path of --output, if that was given.
	Output string
	Umask  int
}

// storedInvocation has bytes, since JSON would spoil a string that is not UTF-8.
// The words of a list have a NUL between them.
type storedInvocation struct {
	Version int    `json:"version"`
	Args    []byte `json:"arguments"`
	Env     []byte `json:"environment"`
	Dir     []byte `json:"directory"`
	Output  []byte `json:"output"`
	Umask   int    `json:"umask"`
}

func (s Store) invocationDir() string           { return s.beside("detached") }
func (s Store) invocationPath(id string) string { return filepath.Join(s.invocationDir(), id+suffix) }
func (s Store) logDir() string                  { return s.beside("logs") }

// LogPath is where a detached job's output goes by default.
func (s Store) LogPath(id string) string { return filepath.Join(s.logDir(), id+logSuffix) }

// SaveInvocation stores how a job is detached.
func (s Store) SaveInvocation(id string, in Invocation) error {
	content, err := json.Marshal(storedInvocation{
		Version: version, Args: []byte(strings.Join(in.Args, "\x00")), Env: []byte(strings.Join(in.Env, "\x00")),
		Dir: []byte(in.Dir), Output: []byte(in.Output), Umask: in.Umask,
	})
	if err != nil {
		return err
	}
	return slowfs.Write(publish(s.invocationPath(id), content, true)...)
}

// Invocation returns how a job was detached.
func (s Store) Invocation(id string) (Invocation, error) {
	stored, err := load[storedInvocation](s.invocationPath(id), maxInvocation)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Invocation{}, errors.New("its command and environment have been deleted; they are kept for 7 days after its end")
	case err != nil:
		return Invocation{}, fmt.Errorf("%s cannot be read", s.invocationPath(id))
	}
	return Invocation{
		Args: strings.Split(string(stored.Args), "\x00"), Env: strings.Split(string(stored.Env), "\x00"),
		Dir: string(stored.Dir), Output: string(stored.Output), Umask: stored.Umask,
	}, nil
}

// CreateLog makes a job's default log. It is locked for as long as any process has
// it from the caller, which keeps it from being removed.
func (s Store) CreateLog(id string) (*os.File, error) {
	path := s.LogPath(id)
	if err := slowfs.Write(append(slowfs.MkdirAll(s.logDir(), 0o700), slowfs.Create(path, nil, 0o600))...); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	// Where there are no locks, isLocked takes every log to be in use.
	_ = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	return f, nil
}

func (s Store) logInUse(id string) bool {
	return isLocked(s.LogPath(id), &unix.Flock_t{Type: unix.F_RDLCK})
}

// Discard removes what was stored for a job that was refused before it was queued.
func (s Store) Discard(id string) error {
	if _, err := s.Look(id); !errors.Is(err, ErrNoRun) {
		return err
	}
	return slowfs.Write(slowfs.Tidy(s.invocationPath(id)), slowfs.Tidy(s.LogPath(id)))
}

// LockRequeues makes those who choose failed jobs to run again take turns, or two would
// choose the same. It reports false if it is another's turn. Where there are no locks,
// it is always the caller's.
func (s Store) LockRequeues() (unlock func(), locked bool) {
	path := filepath.Join(s.liveDir(), "requeue.lock")
	_ = slowfs.Write(slowfs.Create(path, nil, 0o600))
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return func() {}, true
	}
	err = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EAGAIN) {
		_ = f.Close()
		return nil, false
	}
	return func() { _ = f.Close() }, true
}
