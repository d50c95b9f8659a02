package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/batch"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// turnPatience is for another requeue of many jobs.
const turnPatience = time.Minute

// AwaitTurnToRequeue comes before Load, for a caller that will run jobs again.
func AwaitTurnToRequeue() (unlock func(), err error) {
	store, err := history.Default()
	if err != nil {
		return nil, err
	}
	unlock, err = slowfs.Within(context.Background(), turnPatience, func() (func(), error) {
		for {
			if unlock, locked := store.LockRequeues(); locked {
				return unlock, nil
			}
			time.Sleep(slowestPoll)
		}
	})
	if err != nil {
		return nil, errors.New("another 'gpurun requeue' has not finished, or the history's file system does not answer")
	}
	return unlock, nil
}

// Unfinished returns the jobs of `requeue --failed`, in order.
func (k Known) Unfinished() job.List {
	unfinished := k.Jobs.Failures(time.Now().Add(-history.KeepSubmissions))
	here := unfinished.Jobs.On(history.ThisHost())
	k.sayPassedOver(unfinished.Replaced, "that a later batch has replaced")
	k.sayPassedOver(unfinished.Jobs.Without(here), "of other hosts")
	k.sayPassedOver(unfinished.Unkept.On(history.ThisHost()), "that ran in the foreground, or over 7 days ago")
	return k.Jobs.InOrder(here)
}

// ToRequeue returns the jobs that some words mean, in order, if all can be run again.
func (k Known) ToRequeue(words []string) (job.List, error) {
	found, err := k.Find(words)
	successors, live := k.Jobs.Successors(), idSet(k.Jobs.Live())
	for _, j := range found.Jobs {
		switch {
		case j.Live():
			return nil, fmt.Errorf("job %s has not ended; nothing was requeued", j.Title())
		case live[successors[j.ID]]:
			return nil, fmt.Errorf("job %s is already queued or running again, as %s; nothing was requeued", j.Title(), successors[j.ID])
		case !j.Detached:
			return nil, fmt.Errorf("job %s was not detached, so its environment was not kept; nothing was requeued", j.Title())
		}
	}
	return k.Jobs.InOrder(found.Jobs), err
}

// FailedAmong returns the jobs of `requeue --failed JOB`, in order.
func (k Known) FailedAmong(words []string) (job.List, error) {
	found, err := k.Find(words)
	requeued := k.Jobs.Without(k.Jobs.Current())
	failed := found.Jobs.Where((*job.Job).Failed).Without(requeued)
	detached := failed.Detached()
	k.sayPassedOver(found.PassedOver, ofEarlierBatch)
	k.sayPassedOver(failed.Without(detached), "that ran in the foreground")
	return k.Jobs.InOrder(detached), err
}

// A Requeue runs ended jobs again.
type Requeue struct {
	Known
	// Parse reads a job that was stored as a command line.
	Parse history.Parser
	// Change has the new values.
	Change job.Change
	// Queued is told the ID of each new job.
	Queued func(id string)
}

// Run goes on after a job that is refused, and returns the first such status.
func (r Requeue) Run(chosen job.List) (status report.Status, err error) {
	if _, err := detach.Open(); err != nil && len(chosen.Where((*job.Job).OnSlurm)) < len(chosen) {
		return 0, err
	}
	successors := r.Jobs.Successors()
	// requeued has the new IDs, by the old.
	requeued := map[string]string{}
	latest := func(id string) string {
		id = cmp.Or(requeued[id], successors[id], id)
		return cmp.Or(requeued[id], id)
	}
	for _, group := range bySweep(chosen) {
		ids, all, err := r.start(group, latest)
		if err != nil {
			r.log.Error(fmt.Sprintf("%s was not requeued: %v", titleOf(group), err))
			status = cmp.Or(status, detachStatus(err))
			continue
		}
		for i, j := range group {
			requeued[j.ID] = ids[i]
			requeued[cmp.Or(successors[j.ID], j.ID)] = ids[i]
		}
		r.log.Info("requeue", titleOf(group)+" is queued again")
		r.Queued(all)
	}
	return status, nil
}

// start requeues one job, or runs of one sweep. It returns the ID of each, and one for all.
func (r Requeue) start(group job.List, latest func(id string) string) (ids []string, all string, err error) {
	j := group[0]
	if j.Sweep != "" {
		return r.startRuns(group, latest)
	}
	run, err := r.Store.Run(j)
	if err != nil {
		return nil, "", err
	}
	stored, err := r.Store.Submission(j.ID, r.Parse)
	if err != nil {
		return nil, "", err
	}
	spec, err := r.specFor(stored.Spec)
	if err != nil {
		return nil, "", err
	}
	next := job.Submission{Spec: spec, RequeueOf: j.ID, Follows: following(run.After, latest)}
	id, err := r.hand(next, nil, nil)
	return []string{id}, id, err
}

// specFor returns what to ask for this time.
func (r Requeue) specFor(stored job.Spec) (job.Spec, error) {
	spec := r.Change.Apply(stored)
	spec.Held = false
	if spec.Count == 0 && r.Change.Resizes() {
		return spec, errors.New("--min-free needs a GPU, and it has none; add --gpus 1")
	}
	if r.Change.Count != nil {
		return spec, batch.CheckCount(spec)
	}
	return spec, nil
}

// following returns the jobs that have taken the places of some.
func following(after []job.Dependency, latest func(id string) string) (follows []job.Dependency) {
	for _, d := range after {
		d.ID = latest(d.ID)
		follows = append(follows, d)
	}
	return follows
}

func detachStatus(err error) report.Status {
	if refused, ok := errors.AsType[detach.Refused](err); ok {
		return refused.Status
	}
	return report.StatusOf(err)
}
