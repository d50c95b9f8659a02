package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/report/history"
)

// maxDependencies is how many jobs one may follow.
const maxDependencies = 1000

// unknownPatience is how long a waiter sits out not knowing what became of a job. NFS
// may take a minute to show another host's new file.
const unknownPatience = 2 * time.Minute

// Dependencies looks up the jobs of --after.
func (l List) Dependencies(words []string) ([]history.Dependency, error) {
	var all []history.Dependency
	for _, word := range words {
		found, byName, err := l.Find(word)
		if err != nil {
			return nil, fmt.Errorf("--after: %w", err)
		}
		for _, j := range found {
			if !slices.ContainsFunc(all, func(d history.Dependency) bool { return d.ID == j.ID }) {
				all = append(all, history.Dependency{ID: j.ID, ByName: byName})
			}
		}
	}
	if len(all) > maxDependencies {
		return nil, fmt.Errorf("--after names %d jobs, and the limit is %d", len(all), maxDependencies)
	}
	return all, nil
}

// A Gate holds a job back until others have succeeded.
type Gate struct {
	Store history.Store
	After []history.Dependency
}

// Pending returns the IDs of those that have yet to end. The error says that one has failed.
func (g Gate) Pending(ctx context.Context) (ids []string, err error) {
	now, err := g.jobs().refresh(ctx, g.Store)
	if err != nil {
		return nil, err
	}
	for _, j := range now.Where(Job.Live) {
		ids = append(ids, j.ID)
	}
	return ids, now.blocked()
}

// Wait returns nil once all have succeeded, and an error as soon as one has failed.
func (g Gate) Wait(ctx context.Context) error {
	after, lastSeen := g.jobs(), time.Now()
	for {
		var err error
		after, err = after.Watch(ctx, g.Store, func(now List) error {
			lastSeen = time.Now()
			return now.blocked()
		})
		answered := err == nil || after.blocked() != nil
		if answered || ctx.Err() != nil || time.Since(lastSeen) > unknownPatience {
			return err
		}
		time.Sleep(slowestPoll)
	}
}

// jobs counts each as live until it has been looked at.
func (g Gate) jobs() (l List) {
	for _, d := range g.After {
		l = append(l, Job{ID: d.ID, Queued: new(time.Time)})
	}
	return l
}

func (l List) blocked() error {
	j, found := l.FirstFailure()
	if !found {
		return nil
	}
	err := fmt.Errorf("job %s %s, so this one was not started", j.Title(), Fate(j))
	return report.Failure{Err: err, Hint: "see 'gpurun history " + j.ID + "'", Status: report.NoRoom, EndedBy: report.Dependency}
}
