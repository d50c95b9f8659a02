package batch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// store saves all that the job will read. It finds now a file that would fail it in the night.
func (r Request) store(ctx context.Context, sub job.Submission) (_ job.Submission, err error) {
	// Its paths and its umask are its own, whoever requeues it from where.
	if here, err := os.Getwd(); err == nil {
		defer os.Chdir(here) //nolint:errcheck // nothing that follows needs it
	}
	if err := os.Chdir(sub.Dir); err != nil {
		return sub, fmt.Errorf("its directory: %w", err)
	}
	defer unix.Umask(unix.Umask(sub.Umask))

	first, output := sub, sub.Output
	if sub.IsFeed {
		if sub, err = detach.StoreSweep(r.Store, sub, r.Table, r.Again); err != nil {
			return sub, err
		}
		first, output = job.Plan{Command: sub.Command, Output: sub.Output, Table: r.Table, Again: r.Again}.Run(sub, 0), ""
		detach.MakeFolders(sub, first)
	} else {
		sub.Files = history.FilesOf(sub.Command)
	}
	if err := report.File(cmp.Or(first.Report, sub.Report)).Prepare(ctx); err != nil {
		return sub, err
	}
	if first.Output != output {
		if _, err := r.openLog(ctx, first.ID, first.Output); err != nil {
			return sub, err
		}
	}
	if sub.Log, err = r.openLog(ctx, sub.ID, output); err != nil {
		return sub, err
	}
	if err := slowfs.Do(ctx, history.DetachPatience, func() error { return r.Store.Save(sub) }); err != nil {
		return sub, fmt.Errorf("cannot store the job beside %s: %w", r.Store.Dir, err)
	}
	return sub, nil
}

// openLog makes a log, and returns its path.
func (r Request) openLog(ctx context.Context, id, output string) (string, error) {
	return slowfs.Within(ctx, history.DetachPatience, func() (string, error) {
		log, err := detach.OpenLog(r.Store, id, output)
		if err != nil {
			return "", err
		}
		return log.Name(), log.Close()
	})
}

// record stores the job as queued, or with a refusal as ended.
func (r Request) record(ctx context.Context, sub job.Submission, refusal error, place history.Slurm) error {
	run := report.Outcome{Job: report.Job{Submission: sub, Queued: time.Now()}, Err: refusal}.Entry()
	run.Slurm = &place
	return slowfs.Do(ctx, history.DetachPatience, func() error { return r.Store.AddSubmitted(sub, run) })
}
