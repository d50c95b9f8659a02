package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// shownRuns is how many runs the table has by default.
	shownRuns = 20
	// historyPatience allows for 2,000 files on a slow NFS server.
	historyPatience = time.Minute
)

func historyCommand() *command {
	var o historyOptions
	return &command{
		Command: cli.Command{
			Name:      "history",
			ArgsUsage: "[options]",
			Usage:     "list your past runs",
			Description: `List your past runs, the newest last. The peak is sampled, and is the largest on
any one GPU. GPURUN_HISTORY=off turns the history off.

Examples:
  gpurun history
  gpurun history --json | jq '.runs[] | select(.exit_code != 0)'
`,
			Flags: flags(
				&option{Name: "json", Value: toggle(&o.json), Usage: "print JSON"},
				&option{Name: "last", Aliases: short("n"), Value: parsed("N|all", &o.last, parseRunCount), Usage: "how many runs", DefaultText: "20; with --json, all"},
			),
		},
		reserved: true,
		run:      o.run,
	}
}

type historyOptions struct {
	json bool
	last int // 0 for all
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

func (o *historyOptions) run(in *invocation) (exit, error) {
	in.refuseArguments()
	if err := in.usageError(); err != nil {
		return 0, err
	}
	last := o.last
	if !in.given("last") && !o.json {
		last = shownRuns
	}
	runs, err := lastRuns(in.log, last)
	if err != nil {
		return 0, err
	}
	if !o.json {
		printRuns(runs)
		return exitOK, nil
	}
	_, err = os.Stdout.Write(ui.JSON(historyDocument{Schema: 1, Runs: runs}, true))
	return exitOK, err
}

// historyDocument is what --json prints.
type historyDocument struct {
	Schema int           `json:"schema"`
	Runs   []history.Run `json:"runs"`
}

// lastRuns gives an empty list and never nil, which JSON would show as null.
func lastRuns(log *ui.Log, n int) ([]history.Run, error) {
	store, err := history.Default()
	if errors.Is(err, history.ErrOff) {
		log.Info("history", err.Error())
		return []history.Run{}, nil
	}
	if err != nil {
		return nil, err
	}
	damaged := 0
	runs, err := slowfs.Within(context.Background(), historyPatience, func() (runs []history.Run, err error) {
		runs, damaged, err = store.Last(n)
		return runs, err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the history: %w", err)
	}
	if damaged > 0 {
		log.Warn("history", fmt.Sprintf("skipped %s in %s", text.Count(damaged, "damaged record", "damaged records"), store.Dir))
	}
	if len(runs) == 0 {
		log.Info("history", "no runs yet")
		return []history.Run{}, nil
	}
	return runs, nil
}

const runRow = "%-12s %-7s %7s %9s %4s %-10s %s"

func printRuns(runs []history.Run) {
	if len(runs) == 0 {
		return
	}
	fmt.Printf(runRow+"\n", "STARTED", "GPU", "TIME", "PEAK", "EXIT", "MEMORY", "COMMAND")
	width := screen().Width
	for _, r := range runs {
		fmt.Println(text.Cut(describeRun(r), width))
	}
}

func describeRun(r history.Run) string {
	var labels []string
	for _, g := range r.GPUs {
		labels = append(labels, g.Label)
	}
	peak, memory := "-", "-"
	if bytes, known := history.Peak(r.GPUs); known {
		peak = text.Bytes(bytes)
	}
	if r.Memory != nil {
		memory = *r.Memory
	}
	started := r.Started.Local().Format("Jan 02 15:04")
	gpus := text.Cut(strings.Join(labels, ","), 7)
	lasted := text.Duration(time.Duration(r.Seconds * float64(time.Second)))
	return fmt.Sprintf(runRow, started, gpus, lasted, peak, strconv.Itoa(r.ExitCode), memory, strings.Join(r.Command, " "))
}
