package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// bySweep puts the runs of each sweep together, in the place of the first. Any other job is alone.
func bySweep(jobs job.List) (groups []job.List) {
	places := map[string]int{}
	for _, j := range jobs {
		at, seen := places[j.Sweep]
		if !seen || j.Sweep == "" {
			at, places[j.Sweep] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], j)
	}
	return groups
}

// idOf returns the ID of a job, or of the sweep that several are runs of.
func idOf(group job.List) string {
	if len(group) == 1 {
		return group[0].ID
	}
	return group[0].Sweep
}

// titleOf returns "job 3fa85f64 (lr)", or "sweep 3fa85f64 (lr), with 3 runs,".
func titleOf(group job.List) string {
	if len(group) == 1 {
		return "job " + group[0].Title()
	}
	sweep := job.Job{ID: group[0].Sweep, Name: group[0].Name}
	return fmt.Sprintf("sweep %s, with %s,", sweep.Title(), text.Count(len(group), "run", "runs"))
}

// asDependencies names a sweep in place of its runs, where those are all of them.
func (k Known) asDependencies(jobs job.List, anyOutcome bool) (after []job.Dependency) {
	for _, group := range bySweep(jobs) {
		if sweep := group[0].Sweep; sweep != "" {
			if whole, _ := k.Jobs.Find(sweep); len(whole.Jobs.Without(group)) == 0 {
				after = append(after, job.Dependency{ID: sweep, Sweep: true, AnyOutcome: anyOutcome})
				continue
			}
		}
		for _, j := range group {
			after = append(after, job.Dependency{ID: j.ID, AnyOutcome: anyOutcome})
		}
	}
	return after
}

// withRuns puts the runs that each sweep has now in its place.
func withRuns(ctx context.Context, store history.Store, after []job.Dependency) (jobs []job.Dependency, _ error) {
	if !slices.ContainsFunc(after, func(d job.Dependency) bool { return d.Sweep }) {
		return after, nil
	}
	all, err := slowfs.Within(ctx, hangPatience, store.Load)
	if err != nil {
		return nil, err
	}
	for _, d := range after {
		if !d.Sweep {
			jobs = append(jobs, d)
			continue
		}
		runs, err := all.Jobs.Find(d.ID)
		if err != nil {
			return nil, fmt.Errorf("what became of sweep %s is not known: %w", d.ID, history.ErrNoRun)
		}
		for _, run := range runs.Jobs {
			jobs = append(jobs, job.Dependency{ID: run.ID, AnyOutcome: d.AnyOutcome})
		}
	}
	return jobs, nil
}

// startRuns requeues runs of one sweep through a new feeder.
func (r Requeue) startRuns(runs job.List, latest func(id string) string) (ids []string, all string, err error) {
	// That has the latest values, if some runs have been requeued before.
	newest := slices.MaxFunc(runs, func(a, b *job.Job) int { return a.Queued.Compare(b.Queued) })
	stored, err := r.Store.Submission(job.FeedOf(newest.ID), nil)
	if err != nil {
		return nil, "", err
	}
	plan, err := r.Store.Plan(stored.ID)
	if err != nil {
		return nil, "", err
	}
	again := make([]job.Again, len(runs))
	for i, run := range runs {
		_, row := job.ParseRunID(run.ID)
		again[i] = job.Again{Row: row, Of: run.ID}
	}
	slices.SortFunc(again, func(a, b job.Again) int { return cmp.Compare(a.Row, b.Row) })
	again = slices.CompactFunc(again, func(a, b job.Again) bool { return a.Row == b.Row })

	spec, err := r.specFor(stored.Spec)
	if err != nil {
		return nil, "", err
	}
	next := job.Submission{Spec: spec, Sweep: stored.Sweep, Follows: following(stored.Follows, latest)}
	feed, err := r.hand(next, plan.Table, again)
	for _, run := range runs {
		_, row := job.ParseRunID(run.ID)
		ids = append(ids, job.RunID(feed, row))
	}
	if len(again) == 1 {
		return ids, ids[0], err
	}
	return ids, feed, err
}

// withdraw cancels runs that have not been fed, while their feeder goes on with the others.
func withdraw(runs job.List) error {
	store, err := history.Default()
	if len(runs) == 0 || err != nil {
		return nil
	}
	ending := report.Outcome{Err: report.ErrCancelled}.Entry()
	return slowfs.Do(context.Background(), loadPatience, func() error {
		for _, run := range runs {
			if err := store.WithdrawAll([]string{run.ID}); err != nil {
				return fmt.Errorf("job %s cannot be cancelled: %w", run.Title(), err)
			}
			if err := store.EndUnfed(run.ID, ending); err != nil {
				return fmt.Errorf("the end of job %s cannot be stored: %w", run.Title(), err)
			}
		}
		return nil
	})
}

// awaitFeeding returns a job once it has a log of its own, or has ended without one.
func (k Known) awaitFeeding(ctx context.Context, j *job.Job) (*job.Job, error) {
	errFed := errors.New("fed")
	if !j.Unfed {
		return j, nil
	}
	now, err := Watch(ctx, k.Store, job.List{j}, func(now job.List) error {
		if now[0].Unfed {
			return nil
		}
		return errFed
	})
	if errors.Is(err, errFed) {
		err = nil
	}
	return now[0], err
}
