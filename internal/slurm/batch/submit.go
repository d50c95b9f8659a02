// Package batch hands stored jobs to Slurm, follows them there, and cancels them.
//
//	gpurun --slurm      stores the job, runs sbatch, and stores the record with Slurm's ID
//	gpurun slurm task   runs in the allocation, but only if that record names it
//
// So a submission that was not seen to succeed never runs. A job's own gpurun stores its
// result, and Slurm is asked only about jobs that may have none.
package batch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/client"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A Request is a job for Slurm, or with a table a sweep.
type Request struct {
	Store history.Store
	Job   job.Submission
	Table job.Table
	// Again are the only rows of a requeue.
	Again []job.Again
	Log   *ui.Log
}

// Submit returns gpurun's ID for the job once Slurm has it. After an error it will not run.
func (r Request) Submit(ctx context.Context) (id string, err error) {
	o, err := r.order(ctx)
	// Unless such a job is stored, the next stage follows yesterday's job of its name.
	isBlocked := err != nil && report.FailureOf(err).EndedBy == report.Dependency && o.Name != "" && o.RequeueOf == "" && r.Again == nil
	if isBlocked {
		if sub, storeErr := r.store(ctx, o.Submission); storeErr == nil {
			_ = r.record(ctx, sub, err, history.Slurm{})
		}
	}
	if err != nil {
		return "", err
	}
	config := client.ReadConfig(ctx)
	if o.IsFeed && config.Cluster != "" && o.runs > config.MaxArraySize {
		return "", fmt.Errorf("the sweep has %d runs, and Slurm's MaxArraySize allows %d; split it", o.runs, config.MaxArraySize)
	}
	if err := r.handOver(ctx, o, config.Cluster); err != nil {
		_ = slowfs.Do(ctx, history.DetachPatience, func() error { return r.Store.Discard(o.ID) })
		return "", err
	}
	return o.ID, nil
}

// Print shows the submission as a shell would make it, and stores nothing.
func (r Request) Print(ctx context.Context, to io.Writer) error {
	o, err := r.order(ctx)
	if err != nil {
		return err
	}
	script := o.script()
	_, err = fmt.Fprintf(to, "sbatch %s <<'END'\n%sEND\n", text.QuoteVisibly(script.Options...), script.Text)
	return err
}

func (r Request) order(ctx context.Context) (o order, err error) {
	o = order{Submission: r.Job, store: r.Store.Dir, conf: os.Getenv("SLURM_CONF")}
	o.ID, o.IsFeed = machine.NewID(), r.Table != nil
	o.Log = cmp.Or(o.Output, r.Store.LogPath(o.ID))
	if o.IsFeed {
		// Its runs open their own logs. This one gets what Slurm says of them.
		o.Log, o.runs = r.Store.LogPath(o.ID), job.Plan{Table: r.Table, Again: r.Again}.Len()
	}
	if err := Check(o.Spec); err != nil {
		return o, err
	}
	if o.program, err = os.Executable(); err != nil || len(o.Follows) == 0 {
		return o, err
	}
	o.dependencies, err = slowfs.Within(ctx, storePatience, func() ([]string, error) {
		all, err := r.Store.Load()
		if err != nil {
			return nil, err
		}
		live, err := r.Store.LookAll(all.Jobs.Where((*job.Job).Live).IDs())
		if err := cmp.Or(err, blocked(o.Follows, all.Jobs)); err != nil {
			return nil, err
		}
		return dependencies(o.Follows, all.Jobs, live)
	})
	return o, err
}

func (r Request) handOver(ctx context.Context, o order, cluster string) (err error) {
	if o.Submission, err = r.store(ctx, o.Submission); err != nil {
		return err
	}
	id, err := r.sbatch(ctx, o)
	if err != nil {
		return err
	}
	if err := r.record(ctx, o.Submission, nil, history.Slurm{ID: id, Cluster: cluster}); err != nil {
		_ = client.Cancel(ctx, []string{id})
		return fmt.Errorf("cannot store the job beside %s: %w", r.Store.Dir, err)
	}
	r.Log.Info("slurm", "job "+o.ID+" is Slurm's job "+id, ui.Field("slurm_id", id))
	return nil
}

// sbatch never tries twice. It looks instead, since a call that timed out may have succeeded.
func (r Request) sbatch(ctx context.Context, o order) (id string, err error) {
	id, notice, err := client.Submit(ctx, o.script())
	if notice != "" {
		r.Log.Warn("sbatch", notice)
	}
	if err == nil {
		return id, nil
	}
	listing, _ := client.List(ctx)
	for listed, e := range listing {
		if taggedJob(e.Comment) == o.ID && !e.State.Ended() {
			r.Log.Warn("sbatch", "Slurm has the job, in spite of: "+err.Error())
			return client.Array(listed), nil
		}
	}
	return "", fmt.Errorf("the job was not submitted: %w", err)
}
