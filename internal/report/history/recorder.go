package history

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// patience bounds each wait for the history. A home directory on a dead NFS server
// must not hold up a job.
const patience = 3 * time.Second

// A Recorder is one job's use of the user's history.
type Recorder struct {
	command []string
	locate  func() (location, error)
	expired func() []slowfs.Step
}

// A location is where a command's runs are, and what they are known by.
type location struct {
	store Store
	dir   string
	key   Key
}

// NewRecorder starts to read the history in the background.
func NewRecorder(command []string) *Recorder {
	r := &Recorder{command: command}
	r.locate = sync.OnceValues(func() (location, error) {
		store, err := Default()
		if err != nil {
			return location{}, err
		}
		dir, _ := os.Getwd()
		return location{store, dir, KeyOf(dir, command)}, nil
	})
	r.expired = sync.OnceValue(func() []slowfs.Step {
		at, err := r.locate()
		if err != nil {
			return nil
		}
		return at.store.expired()
	})
	go r.expired()
	return r
}

// Learn says what earlier runs of the command needed, or why that is not known.
func (r *Recorder) Learn(ctx context.Context) (Lesson, error) {
	return slowfs.Within(ctx, patience, func() (Lesson, error) {
		at, err := r.locate()
		if err != nil {
			return Lesson{}, err
		}
		lesson, found := at.store.Learn(at.key)
		if !found {
			return Lesson{}, errors.New("no earlier run shows this command's size")
		}
		return lesson, nil
	})
}

// Add stores the command's run, and removes the oldest.
func (r *Recorder) Add(ctx context.Context, run Run) error {
	return slowfs.Do(ctx, patience, func() error {
		at, err := r.locate()
		if err != nil {
			return err
		}
		run.Host, _ = os.Hostname()
		run.Dir, run.Command = at.dir, r.command
		return errors.Join(slowfs.Write(r.expired()...), at.store.Add(run, at.key))
	})
}

// Check reports whether runs can be stored. It waits no longer than a job would.
func (s Store) Check(ctx context.Context) error {
	return slowfs.Do(ctx, patience, func() error {
		draft := filepath.Join(s.Dir, time.Now().Format(timeLayout)+draftSuffix)
		return slowfs.Write(append(slowfs.MkdirAll(s.Dir, 0o700), slowfs.Create(draft, []byte("\n"), 0o600), slowfs.Tidy(draft))...)
	})
}
