package usage

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const (
	// patience is the longest that gpurun's exit waits for its records.
	patience = time.Second

	// A running job is recorded each time that its age has grown by half, within
	// these bounds. If its gpurun is killed, the last of these records counts.
	firstRecord  = 100 * time.Millisecond
	shortestStep = time.Second
	longestStep  = 5 * time.Minute

	// A power cut may keep the removal of a run's own file, and lose the log's new line.
	// A shorter run is not worth the wait for the disk that prevents it.
	worthSyncing = time.Minute
)

// A Recorder writes one job's records in the background. Only Flush waits.
type Recorder struct {
	dir func() Dir

	mu sync.Mutex
	// own is the current run's own file, if it has one, and due is the age at which
	// that gets its next line.
	own string
	due time.Duration
	// latest is the last write that was begun. Each waits for the one before.
	latest *write
}

type write struct {
	done chan struct{}
	err  error
}

// NewRecorder returns a recorder for the directory that Locate gives.
func NewRecorder() *Recorder {
	return newRecorder(sync.OnceValue(func() Dir { return Locate(context.Background()) }))
}

func newRecorder(dir func() Dir) *Recorder {
	nothing := &write{done: make(chan struct{})}
	close(nothing.done)
	return &Recorder{dir: dir, due: firstRecord, latest: nothing}
}

// Progress tells of a run that is still going at its End. Call it every few seconds.
func (r *Recorder) Progress(run Run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	age := run.End.Sub(run.Start)
	if age < r.due || r.isWriting() {
		return
	}
	r.due = age + min(max(age/2, shortestStep), longestStep)
	if r.own == "" {
		r.own = ownName(run.Start)
	}
	soFar := change{name: r.own, line: lineFromHere(run)}
	r.begin(func(d Dir) error { return d.apply(soFar) })
}

// Finish records a run that has ended. Another may follow.
func (r *Recorder) Finish(run Run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ended := change{
		name: logName(run.End), line: lineFromHere(run), obsolete: r.own,
		sync: run.End.Sub(run.Start) >= worthSyncing,
	}
	r.own, r.due = "", firstRecord
	r.begin(func(d Dir) error {
		err := d.apply(ended)
		if err == nil {
			return nil
		}
		// Another user may have taken the log's name.
		ended.name = ownName(run.Start)
		return d.apply(ended)
	})
}

// Flush waits briefly for the last record, and says why it was not written.
func (r *Recorder) Flush(ctx context.Context) error {
	r.mu.Lock()
	latest := r.latest
	r.mu.Unlock()
	return slowfs.Do(ctx, patience, func() error {
		<-latest.done
		return latest.err
	})
}

func (r *Recorder) isWriting() bool {
	select {
	case <-r.latest.done:
		return false
	default:
		return true
	}
}

func (r *Recorder) begin(do func(Dir) error) {
	previous, next := r.latest, &write{done: make(chan struct{})}
	r.latest = next
	go func() {
		defer close(next.done)
		<-previous.done
		dir := r.dir()
		if err := do(dir); err != nil {
			next.err = fmt.Errorf("%s: %w", dir.Path, err)
		}
	}()
}

func lineFromHere(run Run) []byte {
	run.Host, _ = os.Hostname()
	return run.line()
}
