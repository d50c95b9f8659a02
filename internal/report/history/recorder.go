package history

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/supervisor/process"
)

// A home directory on a dead NFS server must not hold up a job.
const (
	patience = 3 * time.Second
	// trackPatience is shorter, since it comes before the job.
	trackPatience = 250 * time.Millisecond
	// DetachPatience is longer, since a detached job must be on disk.
	DetachPatience = 30 * time.Second
)

// A Recorder is one job's use of the user's history. It is for one goroutine.
type Recorder struct {
	command []string
	locate  func() (location, error)
	// last is closed once the writes so far are done. They keep their order, even
	// those that were not waited for.
	last chan struct{}

	// These belong to the write under way.
	lock *os.File
	// endedInRecord means that the run could be stored only in the live record.
	endedInRecord bool
}

// A location is where a command's runs are, and what they are known by.
type location struct {
	store Store
	dir   string
	key   Key
}

// NewRecorder returns the recorder for a job. It prunes the history in the
// background, while the driver starts.
func NewRecorder(command []string) *Recorder {
	r := &Recorder{command: command, last: make(chan struct{})}
	close(r.last)
	r.locate = sync.OnceValues(func() (location, error) {
		store, err := Default()
		if err != nil {
			return location{}, err
		}
		dir, _ := os.Getwd()
		return location{store, dir, KeyOf(dir, command)}, nil
	})
	r.begin(func(at location) error {
		// encoding/json's first look at a type would otherwise delay the job.
		_, _ = json.Marshal(liveRecord{})
		return at.store.Prune()
	})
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

// Track records that the job is live, and how far it has got. The keeper is zero
// until the job starts.
func (r *Recorder) Track(ctx context.Context, run Run, keeper process.ID) error {
	wait := trackPatience
	if run.Detached() {
		wait = DetachPatience
	}
	return r.write(ctx, wait, func(at location) error {
		if proc.InContainer() && r.lock == nil {
			if f, err := at.store.lock(run.ID); err == nil {
				r.lock = f
			}
		}
		return at.store.saveRecord(r.record(run, keeper, at))
	})
}

func (r *Recorder) record(run Run, keeper process.ID, at location) liveRecord {
	self, _ := process.ReadStat(os.Getpid())
	return liveRecord{
		Version: version, Run: r.complete(run, at).bounded(), Key: at.key,
		Scope: proc.Here(), Launcher: self.ID, Keeper: keeper, Locked: r.lock != nil,
	}
}

// Add stores the job's run. The job counts as live until Finish.
func (r *Recorder) Add(ctx context.Context, run Run) error {
	wait := patience
	if run.Detached() {
		wait = DetachPatience
	}
	return r.write(ctx, wait, func(at location) error {
		err := at.store.Add(r.complete(run, at), at.key)
		if err == nil {
			return nil
		}
		r.endedInRecord = at.store.overwriteRecord(r.record(run, process.ID{}, at))
		if r.endedInRecord {
			return nil
		}
		return err
	})
}

// Finish ends the job's being live. It is for after an Add that succeeded:
// otherwise the job should show as lost, and not vanish.
func (r *Recorder) Finish(ctx context.Context, id string) error {
	return r.write(ctx, patience, func(at location) error {
		if r.endedInRecord {
			return nil
		}
		return slowfs.Write(slowfs.Remove(at.store.livePath(id)))
	})
}

func (r *Recorder) complete(run Run, at location) Run {
	run.Host, _ = os.Hostname()
	run.Dir, run.Command = at.dir, r.command
	return run
}

func (r *Recorder) write(ctx context.Context, wait time.Duration, f func(location) error) error {
	result := r.begin(f)
	return slowfs.Do(ctx, wait, func() error { return <-result })
}

// begin starts a write, after those before it.
func (r *Recorder) begin(f func(location) error) <-chan error {
	previous, done := r.last, make(chan struct{})
	r.last = done
	result := make(chan error, 1)
	go func() {
		defer close(done)
		<-previous
		at, err := r.locate()
		if err == nil {
			err = f(at)
		}
		result <- err
	}()
	return result
}

// Check reports whether runs can be stored. It waits no longer than a job would.
func (s Store) Check(ctx context.Context) error {
	return slowfs.Do(ctx, patience, func() error {
		draft := filepath.Join(s.Dir, time.Now().Format(timeLayout)+draftSuffix)
		return slowfs.Write(append(slowfs.MkdirAll(s.Dir, 0o700), slowfs.Create(draft, []byte("\n"), 0o600), slowfs.Tidy(draft))...)
	})
}
