package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

func requeueCommand() *command {
	var o requeueOptions
	return &command{
		Command: cli.Command{
			Name:      "requeue",
			ArgsUsage: "[--dry-run] JOB... | --failed",
			Usage:     "detach ended jobs again",
			Description: `Detach ended jobs again, with the same command, directory, options and
environment, and print their new IDs. That works for 7 days after a detached
job's end. A job follows the latest runs of those that it was to follow.

` + aboutJOB + `
Examples:
  gpurun requeue --failed --dry-run
  gpurun requeue lr-0.1
`,
			Flags: flags(
				&option{Name: "failed", Value: toggle(&o.failed), Usage: "those that failed on this host, and were neither cancelled nor run again since"},
				&option{Name: "dry-run", Value: toggle(&o.dryRun), Usage: "only list them"},
			),
		},
		takesJobs: true,
		run:       o.run,
	}
}

type requeueOptions struct{ failed, dryRun bool }

func (o *requeueOptions) run(in *invocation) (exit, error) {
	if o.failed == (len(in.args) > 0) {
		in.fail(errors.New("name the jobs to run again, or write --failed"))
	}
	if err := in.usageError(); err != nil {
		return 0, err
	}
	if o.failed && !o.dryRun {
		unlock, err := jobs.AwaitTurnToRequeue()
		if err != nil {
			return 0, err
		}
		defer unlock()
	}
	_, all, err := loadJobs()
	if err != nil {
		return 0, err
	}
	chosen, err := o.choose(all, in.args, in.log)
	switch {
	case err != nil:
		return 0, err
	case len(chosen) == 0:
		in.log.Info("requeue", "no detached job has failed in the last 7 days and not been run again")
		return exitOK, nil
	case o.dryRun:
		_, err := fmt.Print(chosen.Table(tableWidth()))
		return exitOK, err
	}
	store, err := detach.Open()
	if err != nil {
		return 0, err
	}
	return requeueAll(store, all, chosen, in.log), nil
}

func (o *requeueOptions) choose(all jobs.List, words []string, log *ui.Log) (jobs.List, error) {
	if o.failed {
		unfinished := all.Unfinished(time.Now())
		here := unfinished.Where(jobs.OnThisHost)
		if elsewhere := len(unfinished) - len(here); elsewhere > 0 {
			log.Info("requeue", "leaving out "+text.Count(elsewhere, "job", "jobs")+" that failed on other hosts")
		}
		return all.InOrder(here), nil
	}
	found, err := all.FindAll(words)
	if err != nil {
		return nil, withJobsHint(err)
	}
	for _, j := range found {
		if err := jobs.CanRequeue(j); err != nil {
			return nil, fmt.Errorf("%w; nothing was requeued", err)
		}
	}
	return all.InOrder(found), nil
}

// requeueAll goes on after a job that is refused, and returns the first such status.
func requeueAll(store history.Store, all, chosen jobs.List, log *ui.Log) (status exit) {
	for _, j := range chosen {
		id, err := requeue(store, all, j)
		if err != nil {
			log.Error(fmt.Sprintf("job %s was not requeued: %v", j.Title(), err))
			status = cmp.Or(status, detachStatus(err))
			continue
		}
		all = all.Requeued(j, id, time.Now())
		log.Info("requeue", "job "+j.Title()+" is queued again")
		printID(id, log)
	}
	return status
}

func requeue(store history.Store, all jobs.List, j jobs.Job) (id string, err error) {
	invocation, err := store.Invocation(j.ID)
	if err != nil {
		return "", err
	}
	after, err := all.LatestAfter(j)
	if err != nil {
		return "", err
	}
	return detach.Start(store, invocation, detach.Order{After: after, RequeueOf: j.ID})
}

func detachStatus(err error) exit {
	if refused, ok := errors.AsType[detach.Refused](err); ok {
		return refused.Status
	}
	return report.StatusOf(err)
}
