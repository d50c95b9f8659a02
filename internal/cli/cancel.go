package cli

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

func cancelCommand() *command {
	var o cancelOptions
	return &command{
		Command: cli.Command{
			Name:      "cancel",
			ArgsUsage: "JOB... | --queued | --all",
			Usage:     "end your queued or running jobs",
			Description: `End your own jobs, the queued ones first, and return when they are gone. A
running job is ended as by SIGTERM. Root may give any job's whole ID.

` + aboutJOB + `
Examples:
  gpurun cancel 3fa85f64
  gpurun cancel 'lr-*'
  gpurun cancel --queued
`,
			Flags: flags(
				&option{Name: "queued", Value: toggle(&o.queued), Usage: "all of your jobs that are waiting"},
				&option{Name: "all", Value: toggle(&o.all), Usage: "all of your jobs"},
				&option{Name: "gone-host", Value: anyText("HOST", &o.goneHost), Usage: "count your jobs on HOST, which is gone for good, as lost"},
			),
		},
		takesJobs: true,
		run:       o.run,
	}
}

type cancelOptions struct {
	queued, all bool
	goneHost    string
}

func (o *cancelOptions) run(in *invocation) (exit, error) {
	byID, byKind, byHost := len(in.args) > 0, o.queued || o.all, o.goneHost != ""
	isClear := byID != byKind
	if byHost {
		isClear = !byID && !byKind
	}
	if !isClear {
		return in.refuse(errors.New("name the jobs to cancel: either JOB..., or --queued, or --all, or --gone-host"))
	}
	if byHost {
		return exitOK, giveUp(o.goneHost, in.log)
	}
	cancelled, err := jobs.Cancel{Words: in.args, OnlyQueued: o.queued && !o.all}.Run()
	if cancelled.Queued > 0 {
		in.log.Info("cancelled", "cancelled "+text.Count(cancelled.Queued, "queued job", "queued jobs"))
	}
	if cancelled.Running > 0 {
		in.log.Info("cancelled", "cancelled "+text.Count(cancelled.Running, "running job", "running jobs"))
	}
	if err == nil && cancelled.Queued+cancelled.Running == 0 {
		in.log.Info("cancelled", "you have no such job")
	}
	return exitOK, err
}

func giveUp(host string, log *ui.Log) error {
	lost, err := jobs.GiveUp(host)
	for _, j := range lost {
		log.Info("lost", "job "+j.Title()+" now counts as lost")
	}
	return err
}
