package jobs

import (
	"context"
	"fmt"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/slurm/batch"
	"github.com/gpurun/gpurun/internal/slurm/client"
	"github.com/gpurun/gpurun/internal/ui"
)

// hand gives a job, or with a table some runs of a sweep, to the queue that had it before.
func (r Requeue) hand(next job.Submission, table job.Table, again []job.Again) (id string, err error) {
	switch {
	case next.Slurm:
		return batch.Request{Store: r.Store, Job: next, Table: table, Again: again, Log: r.log}.Submit(context.Background())
	case table != nil:
		return detach.StartSweep(r.Store, next, table, again, r.log)
	}
	return detach.Start(r.Store, next, r.log)
}

// onSlurm returns the live jobs there that are meant.
func (c Cancel) onSlurm(known job.List) job.List {
	live := known.Where(func(j *job.Job) bool { return j.Live() && j.OnSlurm() })
	if len(c.Words) == 0 || len(live) == 0 {
		return live
	}
	others := live
	for _, word := range c.Words {
		found, _ := known.Find(word) // it may be another user's, or a mistake that cancels nothing
		others = others.Without(found.Jobs)
	}
	return live.Without(others)
}

func (c Cancel) cancelOnSlurm(jobs job.List) (queue.Cancelled, error) {
	store, err := history.Default()
	if len(jobs) == 0 || err != nil {
		return queue.Cancelled{}, nil
	}
	return batch.Cancel(context.Background(), store, jobs, c.OnlyQueued)
}

// errOnSlurm refuses to change a job that is not in gpurun's queue.
func errOnSlurm(j *job.Job) error {
	id := "ID"
	if store, err := history.Default(); err == nil {
		if runs, _ := look(context.Background(), store, []string{j.ID}); runs[j.ID].Slurm != nil {
			id = runs[j.ID].Slurm.ID
		}
	}
	return fmt.Errorf("job %s is on Slurm; change it with scontrol, as in 'scontrol update JobId=%s TimeLimit=12:00:00'", j.Title(), id)
}

// arrayOf returns the ID of a sweep's array, and why its next run waits.
func (k Known) arrayOf(runs job.List) (id, reason string) {
	next := runs[len(runs)-1]
	if queued := runs.In(job.Queued); len(queued) > 0 {
		next = queued[0]
	}
	if !next.OnSlurm() {
		return "", ""
	}
	found, _ := k.Runs(job.List{next})
	if len(found) == 0 {
		return "", ""
	}
	return client.Array(slurmID(found[0])), slurmReason(found[0])
}

// slurmColumns are dropped from a table with no job on Slurm.
func slurmColumns() []ui.Column[row] {
	return []ui.Column[row]{
		{Heading: "SLURM", Cell: func(r row) string { return slurmID(*r.Run) }},
		{Heading: "REASON", Cell: func(r row) string { return slurmReason(*r.Run) }, Most: 24},
	}
}

func slurmID(r history.Run) string {
	if r.Slurm == nil {
		return ""
	}
	return r.Slurm.ID
}

// slurmReason is why Slurm has a job wait.
func slurmReason(r history.Run) string {
	if r.Slurm == nil || r.Slurm.Reason == "None" {
		return ""
	}
	return r.Slurm.Reason
}
