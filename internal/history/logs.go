package history

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const logSuffix = ".log"

func (s Store) logDir() string { return s.beside("logs") }

// LogPath is where a detached job's output goes by default.
func (s Store) LogPath(id string) string { return filepath.Join(s.logDir(), id+logSuffix) }

// CreateLog makes a job's default log. It is locked for as long as any process has
// it from the caller, which keeps it from being removed.
func (s Store) CreateLog(id string) (*os.File, error) {
	path := s.LogPath(id)
	if err := s.write(touch(s.logDir(), id+logSuffix)...); err != nil {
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
	if s.HasFile(id) {
		return nil
	}
	return s.tidy(s.submissionPath(id), s.LogPath(id), s.planPath(id))
}

// LockRequeues makes those who choose failed jobs to run again take turns, or two would
// choose the same. It reports false if it is another's turn. Where there are no locks,
// it is always the caller's.
func (s Store) LockRequeues() (unlock func(), locked bool) {
	path := filepath.Join(s.liveDir(), "requeue.lock")
	_ = s.write(slowfs.Create(path, nil, 0o600))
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
