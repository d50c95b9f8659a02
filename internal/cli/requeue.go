package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/ui/text"
)

func requeueCommand() *command {
	var o requeueOptions
	return &command{
		Command: cli.Command{
			Name:      "requeue",
			ArgsUsage: "[options] JOB... | --failed [JOB...]",
			Usage:     "detach ended jobs again",
			Description: `Detach ended jobs again, with the same command, directory, options and
environment unless you give new values, and print their new IDs. That works for
7 days after a detached job's end. A job follows the requeues of those that it
was to follow.

` + aboutJOB + `
Examples:
  gpurun requeue --failed --dry-run
  gpurun requeue --failed lr -m 20G
  gpurun requeue upload --env HF_TOKEN
`,
			Flags: flags(
				&option{Name: "failed", Value: toggle(&o.failed), Usage: "only JOB's failures; with no JOB, all on this host that were not requeued or replaced"},
				&option{Name: "dry-run", Value: toggle(&o.dryRun), Usage: "only list them"},
				newSizeOption(&o.Change),
				&option{Name: "gpus", Aliases: short("n"), Value: parsed("N|all", &o.Count, given(parseGPUCount)), Usage: "the new number of GPUs"},
				&option{Name: "time-limit", Value: parsed("DURATION", &o.TimeLimit, given(text.ParseDuration)), Usage: "the new time limit"},
				&option{Name: "retry", Value: parsed("N", &o.Retry, parseRetries), Usage: "the new number of retries"},
				&option{Name: "env", Value: parsed("NAME", &o.Env, lookUpVariables).repeatable(), Usage: "take this variable's value from here; repeatable"},
			),
		},
		takesJobs: true,
		run:       o.run,
	}
}

type requeueOptions struct {
	job.Change
	failed, dryRun bool
}

// given makes a parser for a value that is nil unless it is given.
func given[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(written string) (*T, error) {
		value, err := parse(written)
		return &value, err
	}
}

func lookUpVariables(written string) (env []string, _ error) {
	for _, name := range splitList(written) {
		if name, _, hasValue := strings.Cut(name, "="); hasValue {
			return nil, fmt.Errorf("give only the name: export %s, and write --env %[1]s", name)
		}
		value, isSet := os.LookupEnv(name)
		if !isSet {
			return nil, fmt.Errorf("%s is not set here; export it first", name)
		}
		env = append(env, name+"="+value)
	}
	return env, nil
}

func (o *requeueOptions) run(in *invocation) (exit, error) {
	if !o.failed && len(in.args) == 0 {
		return in.refuse(errors.New("name the jobs to run again, or write --failed"))
	}
	if !o.dryRun {
		unlock, err := jobs.AwaitTurnToRequeue()
		if err != nil {
			return 0, err
		}
		defer unlock()
	}
	known, err := jobs.Load(in.log)
	if err != nil {
		return 0, err
	}
	chosen, err := o.choose(known, in.args)
	switch {
	case err != nil:
		return 0, err
	case len(chosen) == 0 && len(in.args) > 0:
		in.log.Info("requeue", "none of those has failed and not been run again")
		return exitOK, nil
	case len(chosen) == 0:
		in.log.Info("requeue", "no detached job has failed in the last 7 days and not been run again")
		return exitOK, nil
	case o.dryRun:
		return exitOK, printTable(known, chosen)
	}
	return jobs.Requeue{Known: known, Parse: parseStored, Change: o.Change, Queued: func(id string) { printID(id, in.log) }}.Run(chosen)
}

func (o *requeueOptions) choose(known jobs.Known, words []string) (job.List, error) {
	switch {
	case len(words) == 0:
		return known.Unfinished(), nil
	case o.failed:
		return known.FailedAmong(words)
	}
	return known.ToRequeue(words)
}
