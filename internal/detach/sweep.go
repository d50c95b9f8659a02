package detach

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/ui"
)

// StoreSweep makes a feed of a job whose words have placeholders, and stores its plan.
// With again, the feed has only those rows of the sweep that sub names.
func StoreSweep(store history.Store, sub job.Submission, table job.Table, again []job.Again) (feed job.Submission, _ error) {
	sub.ID = cmp.Or(sub.ID, machine.NewID())
	sub.Sweep, sub.IsFeed = cmp.Or(sub.Sweep, sub.ID), true
	plan := job.Plan{Command: sub.Command, Output: sub.Output, Table: table, Again: again, Queued: time.Now()}
	sub.Files = history.FilesOfSweep(plan)
	if err := slowfs.Do(context.Background(), history.DetachPatience, func() error { return store.SavePlan(sub.ID, plan) }); err != nil {
		return sub, fmt.Errorf("cannot store the sweep beside %s: %w", store.Dir, err)
	}
	return sub, nil
}

// MakeFolders makes those of a run's files that have a value in their name. Opening a file
// reports an error.
func MakeFolders(feed, run job.Submission) {
	makeFolder := func(template, path string) {
		if folder := filepath.Dir(path); path != "" && folder != filepath.Dir(template) {
			_ = os.MkdirAll(folder, 0o777)
		}
	}
	makeFolder(feed.Output, run.Output)
	makeFolder(feed.Report, run.Report)
}

// StartSweep stores a sweep and starts its feeder. It returns the feed's ID once the first
// run has its place.
func StartSweep(store history.Store, sub job.Submission, table job.Table, again []job.Again, messages *ui.Log) (id string, err error) {
	feed, err := StoreSweep(store, sub, table, again)
	if err != nil {
		return "", err
	}
	return Start(store, feed, messages)
}
