package jobs

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

// A Listing is the jobs of `gpurun jobs`.
type Listing struct {
	known Known
	Jobs  job.List
	// named means that words chose them, so that a sweep has a row for each run.
	named bool
}

// List returns the jobs that some words mean, or with none the live and recent ones.
func (k Known) List(words []string) (Listing, error) {
	if len(words) == 0 {
		return Listing{known: k, Jobs: inRowOrder(recent(k.Jobs, time.Now()))}, nil
	}
	found, err := k.Find(words)
	return Listing{known: k, Jobs: inRowOrder(found.Jobs), named: true}, err
}

// recent returns the live jobs, the latest batch, and the last few others. A sweep counts as one.
func recent(all job.List, now time.Time) job.List {
	const most, oldest = 20, 7 * 24 * time.Hour
	latest := idSet(all.Latest())
	groups := bySweep(all.Current())
	byEnd := slices.Clone(groups)
	slices.SortStableFunc(byEnd, func(a, b job.List) int { return lastEnd(b).Compare(lastEnd(a)) })
	isRecent := map[*job.Job]bool{}
	for _, group := range byEnd[:min(most, len(byEnd))] {
		isRecent[group[0]] = now.Sub(lastEnd(group)) < oldest
	}
	return slices.Concat(slices.DeleteFunc(groups, func(group job.List) bool {
		return !isRecent[group[0]] && !slices.ContainsFunc(group, func(j *job.Job) bool { return latest[j.ID] })
	})...)
}

func lastEnd(jobs job.List) (last time.Time) {
	for _, j := range jobs {
		if j.Ended.After(last) {
			last = j.Ended
		}
	}
	return last
}

// inRowOrder puts each sweep's runs together, with a requeued one in its own row's place.
func inRowOrder(jobs job.List) job.List {
	groups := bySweep(jobs)
	for _, runs := range groups {
		slices.SortStableFunc(runs, func(a, b *job.Job) int {
			_, first := job.ParseRunID(a.ID)
			_, second := job.ParseRunID(b.ID)
			return cmp.Compare(first, second)
		})
	}
	return slices.Concat(groups...)
}

// mostTelling returns at most so many of the jobs, in their order: those that run, the
// latest failures, those that are next, and then the latest of the rest.
func mostTelling(jobs job.List, most int) job.List {
	if len(jobs) <= most {
		return jobs
	}
	rank := map[job.State]int{job.Running: 0, job.Failed: 1, job.Queued: 2, job.Held: 2, job.Succeeded: 3, job.Cancelled: 4}
	ranked := slices.Clone(jobs)
	slices.SortStableFunc(ranked, func(a, b *job.Job) int {
		return cmp.Or(cmp.Compare(rank[a.State], rank[b.State]), b.Ended.Compare(a.Ended))
	})
	return jobs.Without(ranked[most:])
}
