package jobs

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/gpurun/gpurun/internal/report/history"
)

// PrintLog copies a detached job's log. With follow it goes on until the job has ended.
func PrintLog(ctx context.Context, store history.Store, j Job, to *os.File, follow bool) error {
	if !j.Detached() {
		return fmt.Errorf("job %s was not detached, so it has no log", j.Title())
	}
	log, err := os.Open(*j.Log)
	if err != nil {
		return fmt.Errorf("the log of job %s: %w", j.Title(), err)
	}
	defer log.Close()
	if isSameFile(log, to) {
		return fmt.Errorf("the log of job %s cannot be printed into itself", j.Title())
	}
	// The job is looked at first, so the last copy has all that it wrote.
	copyNew := func(List) error {
		_, err := io.Copy(to, log)
		return err
	}
	if !follow {
		return copyNew(nil)
	}
	_, err = List{j}.Watch(ctx, store, copyNew)
	return err
}

func isSameFile(a, b *os.File) bool {
	first, err := a.Stat()
	if err != nil || !first.Mode().IsRegular() {
		return false
	}
	second, err := b.Stat()
	return err == nil && os.SameFile(first, second)
}
