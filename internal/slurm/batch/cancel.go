package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/slurm/client"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const (
	firstPause   = 250 * time.Millisecond
	longestPause = 10 * time.Second
	// killPatience is for the site's KillWait and epilog.
	killPatience = 2 * time.Minute
)

// Cancel ends live jobs on Slurm, and returns when they have gone.
func Cancel(ctx context.Context, store history.Store, jobs job.List, onlyQueued bool) (gone queue.Cancelled, _ error) {
	look := func(ids []string) (map[string]history.Run, error) {
		return slowfs.Within(ctx, storePatience, func() (map[string]history.Run, error) { return store.LookAll(ids) })
	}
	listing, err := settleAll(ctx, store)
	if err != nil {
		return gone, fmt.Errorf("nothing on Slurm was cancelled: %w", err)
	}
	runs, err := look(jobs.IDs())
	if err != nil {
		return gone, err
	}
	plan := planCancel(jobs, runs, listing, onlyQueued)
	// This tells a task that is just starting, and whoever finds the job dropped.
	if err := slowfs.Do(ctx, storePatience, func() error { return store.WithdrawAll(plan.ids) }); err != nil {
		return gone, fmt.Errorf("nothing on Slurm was cancelled: %w", err)
	}
	cancel := client.Cancel
	if onlyQueued {
		cancel = client.CancelPending
	}
	// scancel also fails for a job that has just ended, so the listing decides.
	refusal := cmp.Or(cancel(ctx, plan.bySlurm), client.Signal(ctx, plan.byGpurun, int(machine.CancelSignal)))
	patience := plan.patience(refusal, longestEnding(ctx, store, plan.ids))
	left := plan.awaitGone(ctx, store, patience)
	if len(left) > 0 {
		refusal = client.Cancel(ctx, plan.byGpurun)
		left = plan.awaitGone(ctx, store, min(patience, killPatience))
	}
	if len(left) > 0 {
		return gone, fmt.Errorf("job %s has not been seen to end: %w", left[0], cmp.Or(refusal, errStillListed))
	}
	return plan.count, plan.stranger
}

var errStillListed = errors.New("squeue still lists it, or does not answer")

// A cancelPlan says how each job is to be ended.
type cancelPlan struct {
	// ids are gpurun's, and the other two Slurm's. scancel would cut a job's grace short, so
	// one that runs is ended by its own gpurun.
	ids, bySlurm, byGpurun []string
	count                  queue.Cancelled
	onlyQueued             bool
	// stranger tells of a job that this cluster does not list as gpurun's.
	stranger error
}

func planCancel(jobs job.List, runs map[string]history.Run, listing client.Listing, onlyQueued bool) (p cancelPlan) {
	p.onlyQueued = onlyQueued
	for _, j := range jobs {
		run := runs[j.ID]
		if !run.Live() || run.Slurm == nil {
			continue
		}
		e, _ := find(listing, run)
		switch {
		case taggedJob(e.Comment) == "":
			p.stranger = fmt.Errorf("job %s was not cancelled: this cluster lists no job %s with gpurun's comment; use scancel on cluster %s", j.Title(), run.Slurm.ID, run.Slurm.Cluster)
			continue
		case e.State.Ended(), onlyQueued && e.State != client.Pending:
			continue
		case e.State == client.Running && run.State() == job.Running:
			p.byGpurun = append(p.byGpurun, run.Slurm.ID)
		default:
			p.bySlurm = append(p.bySlurm, run.Slurm.ID)
		}
		p.ids = append(p.ids, j.ID)
		if e.State == client.Pending {
			p.count.Queued++
		} else {
			p.count.Running++
		}
	}
	return p
}

// spare takes out, and returns, the jobs that have started before `cancel --queued` reached them.
func (p *cancelPlan) spare(runs map[string]history.Run, listing client.Listing) (started []string) {
	p.ids = slices.DeleteFunc(p.ids, func(id string) bool {
		run := runs[id]
		if !p.onlyQueued || run.Slurm == nil || run.State() != job.Running {
			return false
		}
		if e, _ := find(listing, run); e.State != client.Running {
			return false
		}
		started = append(started, id)
		return true
	})
	p.count.Queued -= len(started)
	return started
}

// patience is the wait before scancel ends what is left. A refusal may be about only one job,
// so it takes nothing from the grace of the others.
func (p cancelPlan) patience(refusal error, ending time.Duration) time.Duration {
	switch {
	case len(p.byGpurun) > 0:
		return ending
	case refusal != nil:
		return longestPause
	}
	return killPatience
}

// longestEnding is how long the jobs' own gpuruns may take to end them.
func longestEnding(ctx context.Context, store history.Store, ids []string) (longest time.Duration) {
	read := map[string]bool{}
	for _, id := range ids {
		if id = submitted(id); !read[id] {
			read[id] = true
			sub, _ := slowfs.Within(ctx, storePatience, func() (job.Submission, error) { return store.Submission(id, nil) })
			longest = max(longest, sub.Grace+2*sub.VerifyTimeout)
		}
	}
	return longest + longestPause
}

// awaitGone returns the IDs of those that are still there when its patience is over.
func (p *cancelPlan) awaitGone(ctx context.Context, store history.Store, patience time.Duration) (left []string) {
	ids, left := slices.Clone(p.ids), slices.Clone(p.ids)
	deadline := time.Now().Add(patience)
	for pause := firstPause; len(left) > 0 && time.Now().Before(deadline); pause = min(2*pause, longestPause) {
		time.Sleep(pause)
		listing, listErr := settleAll(ctx, store)
		runs, err := slowfs.Within(ctx, storePatience, func() (map[string]history.Run, error) { return store.LookAll(ids) })
		if cmp.Or(listErr, err) != nil {
			continue
		}
		started := p.spare(runs, listing)
		_ = slowfs.Do(ctx, storePatience, func() error { return store.Reinstate(started) })
		left = slices.DeleteFunc(left, func(id string) bool {
			run := runs[id]
			if run.Slurm == nil || slices.Contains(started, id) {
				return true
			}
			e, listed := find(listing, run)
			endedOnSlurm := !listed || e.State.Ended() || e.State == client.Completing
			return !run.Live() && endedOnSlurm
		})
	}
	return left
}
