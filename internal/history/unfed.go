package history

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

// unfedRun returns a feed's run i, which has no file.
func (s Store) unfedRun(f feed, i int) Run {
	run := f.record.Run
	sub := f.plan.Run(job.Submission{ID: run.ID}, i)
	run.ID, run.RequeueOf, run.Command, run.Parameters = sub.ID, sub.RequeueOf, sub.Command, sub.Row.Parameters
	run.Queued, run.Started, run.Slurm = &sub.Row.Queued, sub.Row.Queued, run.Slurm.task(i)
	run.Log = new(cmp.Or(sub.Output, s.LogPath(sub.ID)))
	heldByItself := run.Live() && slices.Contains(f.record.HeldRuns, run.ID)
	run.Held = run.Held || heldByItself
	run.key, run.unfed = Key{Command: commandKey(run.Dir, sub), Script: f.record.Key.Script}, true
	return run
}

// unfedJobs returns the runs of some feeds that are not among the jobs that have files.
func (s Store) unfedJobs(feeds []feed, withFiles job.List) (jobs job.List) {
	if len(feeds) == 0 {
		return nil
	}
	hasFile := map[string]bool{}
	for _, j := range withFiles {
		hasFile[j.ID] = true
	}
	for _, f := range feeds {
		for i := range f.plan.Len() {
			if !hasFile[f.plan.RunID(f.record.Run.ID, i)] {
				jobs = append(jobs, s.unfedRun(f, i).Job())
			}
		}
	}
	return jobs
}

// addUnfed adds those of some IDs that were not found, and are runs of these feeds.
func (s Store) addUnfed(found map[string]Run, ids []string, feeds map[string]feed) {
	for _, id := range ids {
		feedID, row := job.ParseRunID(id)
		f, hasFeed := feeds[feedID]
		if _, hasFile := found[id]; hasFile || !hasFeed {
			continue
		}
		if i, planned := f.plan.Index(row); planned {
			found[id] = s.unfedRun(f, i)
		}
	}
}

// EndUnfed gives a run the ending of another, unless it has a file by now.
func (s Store) EndUnfed(id string, like Run) error {
	run, err := s.Look(id)
	if err != nil || !run.unfed {
		return err
	}
	run.ExitCode, run.Error, run.Cancelled = like.ExitCode, like.Error, like.Cancelled
	run.EndedBy, run.Ended, run.Seconds = like.EndedBy, new(time.Now()), like.Seconds
	return s.Add(run)
}

// IsWithdrawn reports whether WithdrawAll was called for a job.
func (s Store) IsWithdrawn(id string) bool {
	_, err := os.Lstat(s.withdrawnPath(id))
	return err == nil
}
