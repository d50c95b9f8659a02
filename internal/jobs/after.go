package jobs

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
)

// maxDependencies is how many jobs one may follow.
const maxDependencies = 1000

// unknownPatience is how long a waiter sits out not knowing what became of a job. NFS
// may take a minute to show another host's new file.
const unknownPatience = 2 * time.Minute

// Dependencies looks up the words of --after and --after-any, as they are now.
func Dependencies(spec job.Spec, log *ui.Log) ([]job.Dependency, error) {
	if len(spec.After)+len(spec.AfterAny) == 0 {
		return nil, nil
	}
	k, err := Load(log)
	if err != nil {
		return nil, fmt.Errorf("--after: %w", err)
	}
	succeeding, err := k.toFollow("--after", spec.After)
	if err != nil {
		return nil, err
	}
	ending, err := k.toFollow("--after-any", spec.AfterAny)
	if err != nil {
		return nil, err
	}
	k.sayPassedOver(succeeding.PassedOver, ofEarlierBatch)
	after := slices.Concat(k.asDependencies(succeeding.Jobs, false), k.asDependencies(ending.Jobs, true))
	if len(after) > maxDependencies {
		return nil, fmt.Errorf("--after names %d jobs, and the limit is %d", len(after), maxDependencies)
	}
	return after, nil
}

func (k Known) toFollow(option string, words []string) (job.Selection, error) {
	found, err := k.Jobs.FindAll(words)
	if err != nil {
		return found, withHint(fmt.Errorf("%s: %w", option, err))
	}
	enclosing := os.Getenv(machine.JobVariable)
	if slices.ContainsFunc(found.Jobs, func(j *job.Job) bool { return j.Live() && j.ID == enclosing }) {
		return found, fmt.Errorf("%s: this runs inside job %s, which cannot end first", option, enclosing)
	}
	return found, nil
}

// A Gate holds a job back until those that it follows have ended as they must.
type Gate struct {
	Store history.Store
	After []job.Dependency

	// jobs are as Pending last saw them, and mustSucceed has the IDs of those that must.
	jobs        job.List
	mustSucceed map[string]bool
}

// Pending returns the IDs of the jobs and sweeps that have yet to end. The error says that one has failed.
func (g *Gate) Pending(ctx context.Context) (ids []string, err error) {
	after, err := withRuns(ctx, g.Store, g.After)
	if err != nil {
		return nil, err
	}
	g.jobs, g.mustSucceed = nil, map[string]bool{}
	for _, d := range after {
		g.jobs = append(g.jobs, &job.Job{ID: d.ID, State: job.Queued}) // until it has been looked at
		g.mustSucceed[d.ID] = g.mustSucceed[d.ID] || !d.AnyOutcome
	}
	if g.jobs, err = refresh(ctx, g.Store, g.jobs); err != nil {
		return nil, err
	}
	return lists.Map(bySweep(g.jobs.Live()), idOf), g.blocked(ctx, g.jobs)
}

// Wait comes after Pending. It returns nil once all have ended as they must, and an error as
// soon as one has not.
func (g *Gate) Wait(ctx context.Context) error {
	after, lastSeen := g.jobs, time.Now()
	for {
		var err, blocked error
		after, err = Watch(ctx, g.Store, after, func(now job.List) error {
			lastSeen, blocked = time.Now(), g.blocked(ctx, now)
			return blocked
		})
		answered := err == nil || blocked != nil
		if answered || ctx.Err() != nil || time.Since(lastSeen) > unknownPatience {
			return err
		}
		time.Sleep(slowestPoll)
	}
}

func (g *Gate) blocked(ctx context.Context, now job.List) error {
	failed := firstFailure(now.Where(func(j *job.Job) bool { return g.mustSucceed[j.ID] }))
	if failed == nil {
		return nil
	}
	how := "did not succeed"
	runs, _ := look(ctx, g.Store, []string{failed.ID})
	if run, found := runs[failed.ID]; found {
		how = fate(run)
	}
	err := fmt.Errorf("job %s %s, so this one was not started", failed.Title(), how)
	return report.Failure{Err: err, Hint: seeHistory(failed.ID), Status: report.NoRoom, EndedBy: report.Dependency}
}
