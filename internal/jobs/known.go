// Package jobs is the work of the subcommands on the caller's own jobs: finding them by
// what people call them, waiting for them, showing them, and running them again.
package jobs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/batch"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// loadPatience allows for a large history with no index, on a slow NFS server.
	loadPatience = 5 * time.Minute
	// briefPatience is for a history that a command can do without.
	briefPatience = 3 * time.Second
	// largeHistory is how many jobs it takes for a second reading to be felt.
	largeHistory = 10_000
	// maxNamed is how many jobs a message names.
	maxNamed = 3
)

// Known are the caller's jobs, as they were when a command was given.
type Known struct {
	Store history.Store
	Jobs  job.List
	log   *ui.Log
}

// Load reads the caller's history.
func Load(log *ui.Log) (Known, error) {
	store, err := history.Default()
	if err != nil {
		return Known{}, err
	}
	all, err := slowfs.Within(context.Background(), loadPatience, store.Load)
	if asked, slurmErr := batch.Glance(context.Background(), store, all.Jobs); slurmErr != nil {
		log.Warn("slurm", "jobs on Slurm are shown as last known: "+slurmErr.Error())
	} else if asked {
		all, err = slowfs.Within(context.Background(), loadPatience, store.Load)
	}
	if err != nil {
		return Known{}, fmt.Errorf("cannot read the history: %w", err)
	}
	if all.Damaged > 0 {
		log.Warn("history", fmt.Sprintf("skipped %s in %s", text.Count(all.Damaged, "damaged record", "damaged records"), store.Dir))
	}
	return Known{Store: store, Jobs: all.Jobs, log: log}, nil
}

// Find returns the jobs that some words mean.
func (k Known) Find(words []string) (job.Selection, error) {
	found, err := k.Jobs.FindAll(words)
	return found, withHint(err)
}

func withHint(err error) error {
	if err == nil {
		return nil
	}
	return report.Failure{Err: err, Hint: "'gpurun jobs' and 'gpurun history' show your jobs", Status: report.OwnError}
}

// Ended returns the jobs that have, in that order.
func (k Known) Ended() job.List {
	ended := k.Jobs.Where(func(j *job.Job) bool { return !j.Live() })
	slices.SortStableFunc(ended, func(a, b *job.Job) int { return a.Ended.Compare(b.Ended) })
	return ended
}

// Runs returns all that is stored on some jobs, less those that have just been pruned.
func (k Known) Runs(jobs job.List) ([]history.Run, error) {
	return slowfs.Within(context.Background(), loadPatience, func() ([]history.Run, error) {
		// One look serves all that have not ended, which may be a whole sweep.
		live, err := k.Store.LookAll(jobs.Where(func(j *job.Job) bool { return j.File == "" }).IDs())
		if err != nil {
			return nil, err
		}
		k.Store.AddReasons(live)
		runs := make([]history.Run, 0, len(jobs))
		for _, j := range jobs {
			if run, found := live[j.ID]; found && j.File == "" {
				runs = append(runs, run)
				continue
			}
			run, err := k.Store.Run(j)
			if err == nil {
				runs = append(runs, run)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, fmt.Errorf("job %s: %w", j.Title(), err)
			}
		}
		return runs, nil
	})
}

// Shown notes that the user has seen the results of some jobs. Failing that, their batch
// only stays open for longer.
func (k Known) Shown(jobs job.List) {
	_ = slowfs.Do(context.Background(), briefPatience, func() error { return k.Store.MarkShown(jobs) })
}

// Prune lets stored environments go in time, even if their user runs no more jobs.
func (k Known) Prune() {
	prune := k.Store.Prune
	if len(k.Jobs) > largeHistory {
		prune = k.Store.PruneAllButRuns
	}
	_ = slowfs.Do(context.Background(), briefPatience, prune)
}

// sayPassedOver names failures that do not count, the latest first.
func (k Known) sayPassedOver(failed job.List, why string) {
	if len(failed) == 0 {
		return
	}
	failed = slices.Clone(failed)
	failed.Sort()
	slices.Reverse(failed)
	titles := lists.Map(failed, (*job.Job).Title)
	line := fmt.Sprintf("passing over %s %s: %s", text.Count(len(failed), "failed job", "failed jobs"), why, text.List(titles, maxNamed))
	k.log.Warn("passed-over", line, ui.Field("jobs", failed.IDs()))
}

const ofEarlierBatch = "of an earlier batch"
