package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpurun/gpurun/internal/job"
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
	store Store
	// unusable is why there is no store.
	unusable error
	job      job.Submission
	locate   func() location
	batch    *batch
	// ownLesson is that of the very same command, for a run of a sweep.
	ownLesson func() (Lesson, bool)
	// state is the last that it was told of, if any.
	state    job.State
	released time.Time
	// last is closed once the writes so far are done. They keep their order, even
	// those that were not waited for.
	last   chan struct{}
	pruned chan struct{}
	// hasRecord means that the job cannot vanish: at worst it is found lost.
	hasRecord atomic.Bool

	// These belong to the write under way.
	lock *os.File
	stub string
	// gone are the jobs that were found lost on this one's arrival, until they are marked.
	gone []string
	// endedInRecord means that the run could be stored only in the live record.
	endedInRecord bool
}

// A location is where a job runs, and what its runs are known by.
type location struct {
	dir string
	key Key
}

// NewRecorder returns the recorder for a job, in a store unless that is unusable. It
// prunes the history in the background.
func NewRecorder(store Store, unusable error, sub job.Submission) *Recorder {
	r := &Recorder{store: store, unusable: unusable, job: sub, last: make(chan struct{}), pruned: make(chan struct{})}
	close(r.last)
	r.locate = sync.OnceValue(func() location {
		dir, _ := os.Getwd()
		return location{dir, keyOf(dir, sub)}
	})
	r.ownLesson = sync.OnceValues(func() (Lesson, bool) { return store.learn(Key{Command: r.locate().key.Command, Script: noScript}, nil) })
	r.batch = &batch{store: store, self: Run{ID: sub.ID, Queued: new(time.Now()), RequeueOf: sub.RequeueOf, Sweep: sub.Sweep}}
	r.begin(func() error {
		// encoding/json's first look at a type would otherwise delay the job.
		_, _ = json.Marshal(r.record(Run{}, process.ID{}))
		if mayBeginBatch(sub) {
			r.gone = store.longGone()
		}
		go func() {
			defer close(r.pruned)
			_ = store.Prune()
		}()
		return nil
	})
	return r
}

// mayBeginBatch is true of a job that has just been given, and that someone may await. A
// sweep's feeder looks on behalf of its runs.
func mayBeginBatch(sub job.Submission) bool {
	isGivenNow := job.FeedOf(sub.ID) == "" && !sub.Slurm
	mayBeAwaited := sub.Name != "" || sub.Detached()
	return isGivenNow && mayBeAwaited
}

// markGone keeps the job out of the batches of those that were gone when it was queued.
func (r *Recorder) markGone(queued time.Time) {
	r.store.markGone(r.gone, queued)
	r.gone = nil
}

// Learn says what earlier runs of the command needed, or why that is not known.
func (r *Recorder) Learn(ctx context.Context) (Lesson, error) {
	return slowfs.Within(ctx, patience, func() (Lesson, error) {
		if r.unusable != nil {
			return Lesson{}, r.unusable
		}
		lesson, found := r.learn()
		if !found {
			return Lesson{}, errors.New("no earlier run shows this command's size")
		}
		return lesson, nil
	})
}

func (r *Recorder) learn() (Lesson, bool) {
	if r.job.Sweep == "" {
		at := r.locate()
		return r.store.learn(at.key, func(other Run) bool { return r.batch.has(other, at) })
	}
	if !r.job.Row.IsNew {
		if lesson, found := r.ownLesson(); found {
			return lesson, true
		}
	}
	peak := r.store.sweepPeak(r.job.Sweep)
	return lessonOf(peak, false), peak > 0
}

// Track records that the job is live, and how far it has got. The keeper is zero
// until the job starts.
func (r *Recorder) Track(ctx context.Context, run Run, keeper process.ID) error {
	if r.state != "" && !r.state.CanBecome(run.State()) {
		return fmt.Errorf("a job that is %s cannot become %s", r.state, run.State())
	}
	if r.state == job.Held && run.State() == job.Queued {
		r.released = time.Now()
	}
	r.state, run.released = run.State(), r.released
	wait := trackPatience
	if run.Detached() {
		wait = DetachPatience
	}
	return r.write(ctx, wait, func() error {
		r.markGone(run.QueuedAt())
		r.lockInContainer(run.ID)
		err := r.store.saveRecord(r.record(run, keeper))
		switch {
		case err == nil:
			r.hasRecord.Store(true)
			r.replaceStub("")
		case !r.hasRecord.Load() && !run.Detached() && r.stub == "":
			r.stub = r.store.saveStub(run)
		}
		return err
	})
}

func (r *Recorder) lockInContainer(id string) {
	if proc.InContainer() && r.lock == nil {
		if f, err := r.store.lock(id); err == nil {
			r.lock = f
		}
	}
}

func (r *Recorder) record(run Run, keeper process.ID) liveRecord {
	self, _ := process.ReadStat(os.Getpid())
	return liveRecord{
		Version: version, Run: r.complete(run).bounded(), Key: r.locate().key,
		Scope: proc.Here(), Launcher: self.ID, Keeper: keeper, Locked: r.lock != nil, Released: run.released,
	}
}

// Add stores the job's run. The job counts as live until Finish.
func (r *Recorder) Add(ctx context.Context, run Run) error {
	wait := patience
	if run.Detached() {
		wait = DetachPatience
	}
	// The caller of a job that never had its place is still there to hear of it.
	refused := r.state == ""
	r.state = run.State()
	err := r.write(ctx, wait, func() error {
		err := r.add(run)
		if err == nil && refused {
			_ = r.store.MarkShown(job.List{run.Job()})
		}
		return err
	})
	if errors.Is(err, slowfs.ErrNoAnswer) && !r.hasRecord.Load() {
		_, _ = slowfs.Within(ctx, trackPatience, func() (string, error) { return r.store.saveSpareStub(run), nil })
	}
	return err
}

// add makes do with less and less room.
func (r *Recorder) add(run Run) error {
	if peak, teaches := run.lesson(); teaches && run.Sweep != "" {
		r.store.RaiseSweepPeak(run.Sweep, peak)
	}
	err := r.store.Add(r.complete(run))
	switch {
	case err == nil:
		r.replaceStub("")
	case r.store.overwriteRecord(r.record(run, process.ID{})):
		r.endedInRecord = true
		return nil
	case !r.hasRecord.Load():
		if ended := r.store.saveStub(run); ended != "" {
			r.replaceStub(ended)
		}
	}
	return err
}

func (r *Recorder) replaceStub(path string) {
	if r.stub != "" {
		_ = slowfs.Write(slowfs.Remove(r.stub))
	}
	r.stub = path
}

// Finish ends the job's being live. It is for after an Add that succeeded:
// otherwise the job should show as lost, and not vanish.
func (r *Recorder) Finish(ctx context.Context, id string) error {
	return r.write(ctx, patience, func() error {
		defer func() { <-r.pruned }()
		if r.endedInRecord {
			return nil
		}
		return r.store.write(slowfs.Remove(r.store.livePath(id)))
	})
}

func (r *Recorder) complete(run Run) Run {
	at, host := r.locate(), ThisHost()
	run.Host, run.Machine = host.Name, host.Machine
	run.Dir, run.Command, run.key = at.dir, r.job.Command, at.key
	run.Parameters = r.job.Row.Parameters
	return run
}

func (r *Recorder) write(ctx context.Context, wait time.Duration, f func() error) error {
	result := r.begin(f)
	return slowfs.Do(ctx, wait, func() error { return <-result })
}

// begin starts a write, after those before it.
func (r *Recorder) begin(f func() error) <-chan error {
	previous, done := r.last, make(chan struct{})
	r.last = done
	result := make(chan error, 1)
	go func() {
		defer close(done)
		<-previous
		if r.unusable != nil {
			result <- r.unusable
			return
		}
		result <- f()
	}()
	return result
}

// Check reports whether runs can be stored. It waits no longer than a job would.
func (s Store) Check(ctx context.Context) error {
	return slowfs.Do(ctx, patience, func() error {
		draft := filepath.Join(s.Dir, time.Now().Format(timeLayout)+draftSuffix)
		return s.write(append(slowfs.MkdirAll(s.Dir, 0o700), slowfs.Create(draft, []byte("\n"), 0o600), slowfs.Tidy(draft))...)
	})
}

// AddRefusal stores a named job that never had a place, if its name would otherwise mean an
// earlier success. It stays out of a batch that is live, which a mistyped line must not fail.
func (r *Recorder) AddRefusal(ctx context.Context, run Run) {
	_ = r.write(ctx, patience, func() error {
		all, err := r.store.Load()
		meant := all.Jobs.Where(func(j *job.Job) bool { return j.Name == run.NameOrEmpty() }).Latest()
		if succeeded := meant.In(job.Succeeded); err != nil || len(meant) == 0 || len(succeeded) < len(meant) {
			return err
		}
		return r.add(run)
	})
}
