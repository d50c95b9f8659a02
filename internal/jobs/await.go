package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/batch"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// Files are polled, since inotify is scarce and does not cross NFS.
const (
	fastestPoll = 20 * time.Millisecond
	slowestPoll = 500 * time.Millisecond
	// pollShare keeps the looking to a small part of the time, however many the jobs.
	pollShare    = 50
	hangPatience = time.Hour
)

// ToAwait returns the jobs that some words mean, or with none those of `await --all`. It
// leaves out the job that the caller is a part of, which cannot end first.
func (k Known) ToAwait(words []string) (job.List, error) {
	enclosing := os.Getenv(machine.JobVariable)
	k.Jobs = k.Jobs.Where(func(j *job.Job) bool { return j.ID != enclosing || !j.Live() })
	if len(words) == 0 {
		all := k.Jobs.All(history.ThisHost())
		k.sayPassedOver(all.PassedOver, ofEarlierBatch)
		return all.Jobs, nil
	}
	found, err := k.Find(words)
	k.sayPassedOver(found.PassedOver, ofEarlierBatch)
	k.sayElsewhere(found.Jobs)
	return found.Jobs, err
}

// sayElsewhere is for a wait that only another host can end.
func (k Known) sayElsewhere(jobs job.List) {
	live := jobs.Live()
	if elsewhere := live.Without(live.On(history.ThisHost())); len(elsewhere) > 0 {
		k.log.Info("elsewhere", onAnotherHost(elsewhere[0]).Error())
	}
}

func onAnotherHost(j *job.Job) error {
	return fmt.Errorf("job %s is on another host, %s; if that is gone for good, run 'gpurun cancel --gone-host %[2]s'", j.Title(), j.Host.Name)
}

// Await returns once the jobs have ended, or at a deadline unless that is zero. Its error is
// that of the first to fail.
func (k Known) Await(ctx context.Context, awaited job.List, deadline time.Time) error {
	ended, err := k.watchUntil(ctx, awaited, deadline, func(now job.List) error {
		if k.log.CanRedraw() {
			k.log.Live(progress(now))
		}
		return nil
	})
	if err != nil {
		return err
	}
	k.Shown(ended)
	if k.log.CanRedraw() {
		k.log.Info("await", progress(ended))
	}
	return Failure(ctx, k.Store, ended)
}

func (k Known) watchUntil(ctx context.Context, jobs job.List, deadline time.Time, seen func(job.List) error) (job.List, error) {
	if deadline.IsZero() {
		return Watch(ctx, k.Store, jobs, seen)
	}
	timely, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	jobs, err := Watch(timely, k.Store, jobs, seen)
	if err == nil || !errors.Is(timely.Err(), context.DeadlineExceeded) {
		return jobs, err
	}
	// The last may have ended since the last look.
	brief, cancel := context.WithTimeout(ctx, briefPatience)
	defer cancel()
	if jobs, _ = refresh(brief, k.Store, jobs); slices.ContainsFunc(jobs, (*job.Job).Live) {
		return jobs, report.Failure{Err: errors.New("the wait timed out, and the jobs go on: " + progress(jobs)), Status: report.AtLimit}
	}
	return jobs, nil
}

// Failure returns the error of the first of some jobs to fail, with its status.
func Failure(ctx context.Context, store history.Store, ended job.List) error {
	first := firstFailure(ended)
	if first == nil {
		return nil
	}
	run, err := slowfs.Within(ctx, hangPatience, func() (history.Run, error) { return store.Run(first) })
	if err != nil {
		return fmt.Errorf("job %s did not succeed, and its status is not known: %w", first.Title(), err)
	}
	return report.Failure{Err: fmt.Errorf("job %s %s", run.Title(), fate(run)), Hint: seeHistory(run.ID), Status: report.Status(run.Status() << 8)}
}

func seeHistory(id string) string { return "see 'gpurun history " + id + "'" }

// look may be interrupted, but outwaits a file system that hangs: a waiter keeps its
// place through a passing fault.
func look(ctx context.Context, store history.Store, ids []string) (map[string]history.Run, error) {
	return slowfs.Within(ctx, hangPatience, func() (map[string]history.Run, error) { return store.LookAll(ids) })
}

// refresh looks again at the jobs that were live.
func refresh(ctx context.Context, store history.Store, jobs job.List) (job.List, error) {
	live := jobs.Live()
	if len(live) == 0 {
		return jobs, nil
	}
	batch.Follow(ctx, store, live)
	runs, err := look(ctx, store, live.IDs())
	now := slices.Clone(jobs)
	for i, j := range jobs {
		if !j.Live() {
			continue
		}
		run, found := runs[j.ID]
		if !found {
			return jobs, fmt.Errorf("what became of job %s is not known: %w", j.Title(), cmp.Or(err, history.ErrNoRun))
		}
		now[i] = run.Job()
	}
	return now, nil
}

// Watch shows the jobs to seen, again and again, until all have ended or seen returns
// an error. It returns them as they are then.
func Watch(ctx context.Context, store history.Store, jobs job.List, seen func(job.List) error) (job.List, error) {
	lastNews := time.Now()
	for {
		looked, wereLive := time.Now(), len(jobs.Live())
		var err error
		jobs, err = refresh(ctx, store, jobs)
		if err != nil {
			return jobs, err
		}
		// One end is often followed by others.
		if len(jobs.Live()) < wereLive {
			lastNews = looked
		}
		pause := min(fastestPoll+time.Since(lastNews)/10, slowestPoll)
		pause = max(pause, min(pollShare*time.Since(looked), 10*slowestPoll))
		if err := seen(jobs); err != nil {
			return jobs, err
		}
		if !slices.ContainsFunc(jobs, (*job.Job).Live) {
			return jobs, nil
		}
		select {
		case <-ctx.Done():
			return jobs, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// firstFailure returns the first job to end without success, or nil.
func firstFailure(jobs job.List) *job.Job {
	failed := jobs.Where(func(j *job.Job) bool { return !j.Live() && j.State != job.Succeeded })
	if len(failed) == 0 {
		return nil
	}
	return slices.MinFunc(failed, func(a, b *job.Job) int { return a.Ended.Compare(b.Ended) })
}

// fate completes "job X ...", for a job that did not succeed.
func fate(r history.Run) string {
	switch {
	case r.Cancelled:
		return "was cancelled"
	case r.EndedBy == nil || *r.EndedBy == report.Itself:
		return fmt.Sprint("failed with status ", r.ExitCode)
	case *r.EndedBy == history.Lost && r.Slurm != nil:
		return "was lost: " + text.OrEmpty(r.Error)
	case *r.EndedBy == history.Lost:
		return "was lost"
	case r.Waited == nil:
		return "was never started"
	}
	return fmt.Sprintf("was ended (%s) with status %d", *r.EndedBy, r.ExitCode)
}

// progress returns "3 done, 1 failed, 4 running, 12 queued".
func progress(jobs job.List) string {
	count := map[job.State]int{}
	for _, j := range jobs {
		count[j.State]++
	}
	return fmt.Sprintf("%d done, %d failed, %d running, %d queued",
		count[job.Succeeded], count[job.Failed]+count[job.Cancelled], count[job.Running], count[job.Queued]+count[job.Held])
}
