package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/ui"
)

// shownRuns is how many runs the table has by default.
const shownRuns = 20

func historyCommand() *command {
	var o historyOptions
	return &command{
		Command: cli.Command{
			Name:      "history",
			ArgsUsage: "[options] [JOB...]",
			Usage:     "list your past runs, or total all users' use",
			Description: `List your past runs, the newest last, or show some jobs in full. The peak is
sampled, and is the largest on any one GPU. GPURUN_HISTORY=off turns the history
off.

--by and --timeline show the accounts: all users' use, running jobs included, of
the last 30 days or of --since or --month.

Examples:
  gpurun history --failed --since 1d
  gpurun history lr-0.1
  gpurun history --json | jq '.runs[] | select(.ended_by == "lost")'
  gpurun history --by user --month last --csv
`,
			Flags: slices.Concat(flags(
				&option{Name: "failed", Value: toggle(&o.failed), Usage: "only the runs that did not succeed"},
				&option{Name: "since", Value: positiveDuration(&o.since), Usage: "only the runs that ended within this time"},
				&option{Name: "last", Aliases: short("n"), Value: parsed("N|all", &o.last, parseRunCount), Usage: "how many runs", DefaultText: "20; with --json, --failed or --since, all"},
				&option{Name: "json", Value: toggle(&o.json), Usage: "print JSON"},
			), flags(o.accounts.options()...)),
		},
		takesJobs: true,
		run:       o.run,
	}
}

type historyOptions struct {
	json, failed bool
	since        time.Duration
	last         int // 0 for all
	accounts     accountsOptions
}

func parseRunCount(written string) (int, error) {
	if written == "all" {
		return 0, nil
	}
	n, err := strconv.ParseUint(written, 10, 31)
	if err != nil || n == 0 {
		return 0, errors.New("write a number, or 'all'")
	}
	return int(n), nil
}

func (o *historyOptions) filters() bool { return o.failed || o.since > 0 }

func (o *historyOptions) run(in *invocation) (exit, error) {
	if o.accounts.wanted(in) {
		return o.accounts.run(in, o.since, o.json)
	}
	selects := o.filters() || in.given("last")
	if len(in.args) > 0 && selects {
		return in.refuse(errors.New("--failed, --since and --last are for the list, and not for a JOB"))
	}
	known, err := jobs.Load(in.log)
	isOff := errors.Is(err, history.ErrOff)
	switch {
	case isOff && len(in.args) == 0:
		in.log.Info("history", err.Error())
		return exitOK, o.print(known, nil)
	case err != nil:
		return 0, err
	case len(in.args) > 0:
		return exitOK, o.showJobs(known, in.args)
	case !selects && !o.json:
		o.last = shownRuns
	}
	defer known.Prune()
	listed := o.choose(known.Ended(), in.log)
	known.Shown(listed)
	return exitOK, o.print(known, listed)
}

func (o *historyOptions) choose(ended job.List, log *ui.Log) job.List {
	chosen := ended.Where(func(j *job.Job) bool {
		succeeded := o.failed && j.State == job.Succeeded
		tooOld := o.since > 0 && time.Since(j.Ended) > o.since
		return !succeeded && !tooOld
	})
	switch {
	case len(chosen) == 0 && o.filters():
		log.Info("history", "no such runs")
	case len(chosen) == 0:
		log.Info("history", "no runs yet")
	case o.last > 0:
		return chosen[max(0, len(chosen)-o.last):]
	}
	return chosen
}

func (o *historyOptions) print(known jobs.Known, listed job.List) error {
	if o.json {
		return known.WriteJSON(os.Stdout, listed)
	}
	return printTable(known, listed)
}

func printTable(known jobs.Known, listed job.List) error {
	runs, err := known.Runs(listed)
	if err != nil {
		return err
	}
	_, err = fmt.Print(jobs.Table(tableScreen(), runs))
	return err
}

// tableScreen cuts nothing short in a pipe or a file.
func tableScreen() ui.Screen {
	if ui.IsTerminal(unix.Stdout) {
		return ui.Stdout()
	}
	return ui.Screen{}
}

func (o *historyOptions) showJobs(known jobs.Known, words []string) error {
	found, err := known.Find(words)
	if err != nil {
		return err
	}
	if live := found.Jobs.Live(); o.json && len(live) > 0 {
		return fmt.Errorf("job %s has not ended; 'gpurun jobs --json' shows it", live[0].Title())
	}
	known.Shown(found.Jobs)
	if o.json {
		return known.WriteJSON(os.Stdout, found.Jobs)
	}
	runs, err := known.Runs(found.Jobs)
	for i, run := range runs {
		if i > 0 {
			fmt.Println()
		}
		fmt.Print(jobs.Detail(run))
	}
	return err
}
