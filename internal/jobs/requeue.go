package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// CanRequeue says why a job cannot be run again, if it cannot.
func CanRequeue(j Job) error {
	switch {
	case j.Live():
		return fmt.Errorf("job %s has not ended", j.Title())
	case !j.Detached():
		return fmt.Errorf("job %s was not detached, so its environment was not kept", j.Title())
	}
	return nil
}

// AwaitTurnToRequeue comes before Unfinished, for a caller that will run those again.
func AwaitTurnToRequeue() (unlock func(), err error) {
	store, err := history.Default()
	if err != nil {
		return nil, err
	}
	unlock, err = slowfs.Within(context.Background(), loadPatience, func() (func(), error) {
		for {
			if unlock, locked := store.LockRequeues(); locked {
				return unlock, nil
			}
			time.Sleep(slowestPoll)
		}
	})
	if err != nil {
		return nil, errors.New("another 'gpurun requeue --failed' has not finished, or the history's file system does not answer")
	}
	return unlock, nil
}

// Unfinished returns the detached jobs that failed lately, and were neither cancelled
// nor run again since.
func (l List) Unfinished(now time.Time) List {
	return l.Where(func(j Job) bool {
		recent := now.Sub(j.EndedAt()) <= history.KeepInvocations
		repeatsIt := func(later Job) bool { return repeats(later, j) }
		return j.Failed() && j.Detached() && !j.Cancelled && recent && !slices.ContainsFunc(l, repeatsIt)
	})
}

// repeats is true of a requeue, and of the same job given again by hand.
func repeats(later, j Job) bool {
	if later.RequeueOf != "" {
		return later.RequeueOf == j.ID
	}
	alike := later.NameOrEmpty() == j.NameOrEmpty() && later.Dir == j.Dir && slices.Equal(later.Command, j.Command)
	// Jobs with no name may differ in their environment alone.
	return alike && j.Name != nil && later.QueuedAt().After(j.EndedAt())
}

// latest returns the last run of a dependency.
func (l List) latest(d history.Dependency) (Job, bool) {
	at := slices.IndexFunc(l, func(j Job) bool { return j.ID == d.ID || j.RequeueOf == d.ID })
	if at < 0 {
		return Job{}, false
	}
	last := l[at]
	// A job that follows it is no new run of it, even under the same name.
	chain := map[string]bool{d.ID: true}
	for _, j := range l[at+1:] {
		if slices.ContainsFunc(j.After, func(d history.Dependency) bool { return chain[d.ID] }) {
			chain[j.ID] = true
			continue
		}
		givenAfresh := j.RequeueOf == "" && !last.Live() && j.QueuedAt().After(last.EndedAt())
		tookItsName := d.ByName && givenAfresh && j.NameOrEmpty() == last.NameOrEmpty()
		if j.RequeueOf == d.ID || repeats(j, last) || tookItsName {
			last, chain[j.ID] = j, true
		}
	}
	return last, true
}

// LatestAfter returns the latest runs of the jobs that j was to follow.
func (l List) LatestAfter(j Job) (after []history.Dependency, err error) {
	for _, d := range j.After {
		last, found := l.latest(d)
		if !found {
			return nil, fmt.Errorf("it follows job %s, which is no longer in the history", d.ID)
		}
		after = append(after, history.Dependency{ID: last.ID, ByName: d.ByName})
	}
	return after, nil
}

// InOrder puts chosen jobs in the order of their launch, but each after those of them
// that it follows.
func (l List) InOrder(chosen List) (ordered List) {
	visited := map[string]bool{}
	var visit func(Job)
	visit = func(j Job) {
		if visited[j.ID] || !chosen.has(j.ID) {
			return
		}
		visited[j.ID] = true
		for _, d := range j.After {
			last, _ := l.latest(d)
			visit(last)
		}
		ordered = append(ordered, j)
	}
	for _, j := range l {
		visit(j)
	}
	return ordered
}

// Requeued returns the list with a job's new run.
func (l List) Requeued(j Job, id string, now time.Time) List {
	again := j
	again.ID, again.RequeueOf, again.Queued, again.Ended = id, j.ID, &now, nil
	return append(slices.Clone(l), again)
}
