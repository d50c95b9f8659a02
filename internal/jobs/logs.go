package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// Logged returns the jobs that some words mean, or with none the latest detached one.
func (k Known) Logged(words []string) (job.List, error) {
	if len(words) > 0 {
		found, err := k.Find(words)
		return found.Jobs, err
	}
	detached := k.Jobs.Detached()
	if len(detached) == 0 {
		return nil, report.Failure{Err: errors.New("you have no detached job"), Hint: "start one with 'gpurun --detach COMMAND'", Status: report.OwnError}
	}
	last := detached[len(detached)-1]
	found, err := k.Find([]string{cmp.Or(job.FeedOf(last.ID), last.ID)})
	return found.Jobs, err
}

// FailedLogged returns the failures among the jobs that some words mean, or with none among
// the latest batch of detached ones.
func (k Known) FailedLogged(words []string) (job.List, error) {
	found, err := k.Find(words)
	if len(words) == 0 {
		found.Jobs = k.Jobs.Detached().Latest()
	}
	failed := inRowOrder(found.Jobs.Where((*job.Job).Failed))
	unfed := failed.Unfed()
	switch {
	case err == nil && len(failed) == 0:
		k.log.Info("logs", "none has failed, of "+text.Count(len(found.Jobs), "job", "jobs"))
	case len(unfed) > 0:
		k.log.Info("logs", "there is no log of "+text.Count(len(unfed), "run that was", "runs that were")+" never started")
	}
	return failed, err
}

// AllLines is the Lines of an Excerpt that is the whole log.
const AllLines = -1

// An Excerpt says what to print of each log.
type Excerpt struct {
	// Lines counts from the end.
	Lines int
	// Follow goes on until the job has ended.
	Follow bool
	// Titled names the job even if it is the only one.
	Titled bool
}

// PrintLogs copies the jobs' logs. It goes on past one that is missing, and reports whether
// it had them all.
func (k Known) PrintLogs(ctx context.Context, jobs job.List, to *os.File, excerpt Excerpt) (complete bool, err error) {
	complete = true
	k.Shown(jobs.Unfed())
	for _, j := range jobs {
		if excerpt.Follow {
			if j, err = k.awaitFeeding(ctx, j); err != nil {
				return false, err
			}
		}
		if j.Unfed {
			continue // it has no log yet
		}
		log, parameters, err := k.openLog(j, to)
		if err != nil {
			k.log.Error(err.Error())
			complete = false
			continue
		}
		if len(jobs) > 1 || excerpt.Titled {
			fmt.Fprintf(to, "==> %s <==\n", text.Safe(strings.TrimSpace(j.Title()+" "+parameters.String())))
		}
		err = k.copyLog(ctx, j, log, to, excerpt)
		_ = log.Close()
		if err != nil {
			return false, err
		}
	}
	return complete, nil
}

func (k Known) openLog(j *job.Job, to *os.File) (*os.File, job.Parameters, error) {
	if !j.Detached {
		return nil, nil, fmt.Errorf("job %s was not detached, so it has no log", j.Title())
	}
	run, err := k.Store.Run(j)
	if err != nil {
		return nil, nil, fmt.Errorf("job %s: %w", j.Title(), err)
	}
	log, err := os.Open(text.OrEmpty(run.Log))
	if err != nil {
		return nil, nil, fmt.Errorf("the log of job %s: %w", j.Title(), err)
	}
	if isSameFile(log, to) {
		_ = log.Close()
		return nil, nil, fmt.Errorf("the log of job %s cannot be printed into itself", j.Title())
	}
	return log, run.Parameters, nil
}

func (k Known) copyLog(ctx context.Context, j *job.Job, log, to *os.File, excerpt Excerpt) error {
	if excerpt.Lines != AllLines {
		if err := seekToLast(excerpt.Lines, log); err != nil {
			return fmt.Errorf("the log of job %s: %w", j.Title(), err)
		}
	}
	// The job is looked at first, so the last copy has all that it wrote.
	copyNew := func(job.List) error {
		_, err := io.Copy(to, log)
		return err
	}
	if !excerpt.Follow {
		// This comes first, since `| head` ends the copy by a signal.
		k.Shown(job.List{j})
		return copyNew(nil)
	}
	ended, err := Watch(ctx, k.Store, job.List{j}, copyNew)
	k.Shown(ended)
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
