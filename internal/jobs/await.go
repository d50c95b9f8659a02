package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// Files are polled, since inotify is scarce and does not cross NFS.
const (
	fastestPoll = 20 * time.Millisecond
	slowestPoll = 500 * time.Millisecond
	// pollShare keeps the looking to a small part of the time, however many the jobs.
	pollShare    = 50
	hangPatience = time.Hour
)

// look may be interrupted, but outwaits a file system that hangs: a waiter keeps its
// place through a passing fault.
func look(ctx context.Context, store history.Store, id string) (Job, error) {
	return slowfs.Within(ctx, hangPatience, func() (Job, error) { return store.Look(id) })
}

// refresh looks again at the jobs that were live.
func (l List) refresh(ctx context.Context, store history.Store) (List, error) {
	now := slices.Clone(l)
	for i, j := range l {
		if !j.Live() {
			continue
		}
		var err error
		now[i], err = look(ctx, store, j.ID)
		if err != nil {
			return l, fmt.Errorf("what became of job %s is not known: %w", j.Title(), err)
		}
	}
	return now, nil
}

// Watch shows the jobs to seen, again and again, until all have ended or seen returns
// an error. It returns them as they are then.
func (l List) Watch(ctx context.Context, store history.Store, seen func(List) error) (List, error) {
	began := time.Now()
	for {
		looked := time.Now()
		var err error
		l, err = l.refresh(ctx, store)
		if err != nil {
			return l, err
		}
		pause := min(fastestPoll+time.Since(began)/10, slowestPoll)
		pause = max(pause, min(pollShare*time.Since(looked), 10*slowestPoll))
		if err := seen(l); err != nil {
			return l, err
		}
		if !slices.ContainsFunc(l, Job.Live) {
			return l, nil
		}
		select {
		case <-ctx.Done():
			return l, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// FirstFailure returns the job that failed first, if any has.
func (l List) FirstFailure() (Job, bool) {
	failed := l.Where(Job.Failed)
	if len(failed) == 0 {
		return Job{}, false
	}
	return slices.MinFunc(failed, func(a, b Job) int { return a.EndedAt().Compare(b.EndedAt()) }), true
}

// StatusOf is never OK for a job that failed, though one that was asked to end may have
// exited 0.
func StatusOf(j Job) report.Status {
	if j.Failed() && j.ExitCode == 0 {
		return report.NoRoom
	}
	return report.Status(j.ExitCode << 8)
}

// Fate completes "job X ...", for a job that failed.
func Fate(j Job) string {
	switch {
	case j.Cancelled:
		return "was cancelled"
	case j.EndedBy == nil || *j.EndedBy == report.Itself:
		return fmt.Sprint("failed with status ", j.ExitCode)
	case *j.EndedBy == history.Lost:
		return "was lost"
	case j.Waited == nil:
		return "was never started"
	}
	return fmt.Sprintf("was ended (%s) with status %d", *j.EndedBy, j.ExitCode)
}

// Progress returns "3 done, 1 failed, 4 running, 12 queued".
func (l List) Progress() string {
	live, failed, running := len(l.Where(Job.Live)), len(l.Where(Job.Failed)), len(l.Where(Job.Running))
	return fmt.Sprintf("%d done, %d failed, %d running, %d queued", len(l)-live-failed, failed, running, live-running)
}
