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

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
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
		reserved:  true,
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
		in.fail(errors.New("--failed, --since and --last are for the list, and not for a JOB"))
	}
	if err := in.usageError(); err != nil {
		return 0, err
	}
	if len(in.args) > 0 {
		return exitOK, o.showJobs(in.args)
	}
	if !selects && !o.json {
		o.last = shownRuns
	}
	runs, err := o.pastRuns(in.log)
	if err != nil {
		return 0, err
	}
	if o.json {
		return exitOK, printRunsAsJSON(runs)
	}
	_, err = fmt.Print(runs.Table(tableWidth()))
	return exitOK, err
}

// tableWidth is 0 unless stdout is a terminal.
func tableWidth() int {
	if !ui.IsTerminal(unix.Stdout) {
		return 0
	}
	columns, _ := ui.Size(unix.Stdout)
	return max(columns, 80)
}

func (o *historyOptions) showJobs(words []string) error {
	_, found, err := findJobs(words)
	if err != nil {
		return err
	}
	if o.json {
		if live := found.Where(jobs.Job.Live); len(live) > 0 {
			return fmt.Errorf("job %s has not ended; 'gpurun status --json' shows it", live[0].Title())
		}
		return printRunsAsJSON(found)
	}
	for i, j := range found {
		if i > 0 {
			fmt.Println()
		}
		fmt.Print(jobs.Detail(j))
	}
	return nil
}

// historyDocument is what --json prints.
type historyDocument struct {
	Schema int           `json:"schema"`
	Runs   []history.Run `json:"runs"`
}

func printRunsAsJSON(runs jobs.List) error {
	// A list is never null.
	_, err := os.Stdout.Write(ui.JSON(historyDocument{Schema: 1, Runs: append(jobs.List{}, runs...)}, true))
	return err
}

func (o *historyOptions) pastRuns(log *ui.Log) (jobs.List, error) {
	store, err := history.Default()
	if errors.Is(err, history.ErrOff) {
		log.Info("history", err.Error())
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	toRead := o.last
	if o.filters() {
		toRead = 0
	}
	runs, damaged, err := jobs.Ended(store, toRead)
	if err != nil {
		return nil, err
	}
	if damaged > 0 {
		log.Warn("history", fmt.Sprintf("skipped %s in %s", text.Count(damaged, "damaged record", "damaged records"), store.Dir))
	}
	runs = slices.DeleteFunc(runs, o.leavesOut)
	switch {
	case len(runs) == 0 && o.filters():
		log.Info("history", "no such runs")
	case len(runs) == 0:
		log.Info("history", "no runs yet")
	case o.last > 0:
		runs = runs[max(0, len(runs)-o.last):]
	}
	return runs, nil
}

func (o *historyOptions) leavesOut(j jobs.Job) bool {
	succeeded := o.failed && !j.Failed()
	tooOld := o.since > 0 && time.Since(j.EndedAt()) > o.since
	return succeeded || tooOld
}
