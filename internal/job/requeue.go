package job

import (
	"cmp"
	"slices"
	"time"
)

// Failures are the failed jobs that have not been requeued.
type Failures struct {
	// Jobs are to be run again.
	Jobs List
	// Replaced have had another try, and Unkept have no stored spec.
	Replaced, Unkept List
}

// Failures sorts them, given the time since which specs are kept.
func (l List) Failures(since time.Time) Failures {
	failed := l.Current().Where((*Job).Failed)
	kept := failed.Where(func(j *Job) bool { return j.Detached && j.Ended.After(since) })
	replaced := l.replaced()
	again := kept.Without(replaced)
	return Failures{Jobs: again, Replaced: kept.Without(again), Unkept: failed.Without(kept).Without(replaced)}
}

// Successors maps the ID of each job that has been requeued to that of its latest
// requeue. A dependency follows these, and never a namesake.
func (l List) Successors() map[string]string {
	successors := map[string]string{}
	for i, latest := range l.latestRequeues() {
		j := l[i]
		if j.RequeueOf != "" {
			successors[j.RequeueOf] = latest.ID
		}
		if latest != j {
			successors[j.ID] = latest.ID
		}
	}
	return successors
}

// InOrder returns some of the jobs in the order in which they were first given, which
// puts each after those that it follows.
func (l List) InOrder(chosen List) List {
	wanted := chosen.set()
	place := make(map[*Job]int, len(chosen))
	for i, origin := range l.origins() {
		if wanted[l[i]] {
			place[l[i]] = origin
		}
	}
	return slices.SortedStableFunc(slices.Values(chosen), func(a, b *Job) int { return cmp.Compare(place[a], place[b]) })
}
