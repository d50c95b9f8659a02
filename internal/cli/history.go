package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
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
	asJSON, last := o.json, o.last
	if !in.given("last") && !asJSON {
		last = 20
	}
	runs, err := lastRuns(last)
	if err != nil {
		return 0, err
	}
	if asJSON {
		_, err := os.Stdout.Write(ui.JSON(struct {
			Schema int           `json:"schema"`
			Runs   []history.Run `json:"runs"`
		}{1, runs}, true))
		return exitOK, err
	}
	printRuns(runs)
	return exitOK, nil
}

func lastRuns(n int) ([]history.Run, error) {
	store, err := history.Default()
	if errors.Is(err, history.ErrOff) {
		log.Info("history", err.Error())
		return []history.Run{}, nil
	}
	if err != nil {
		return nil, err
	}
	runs, damaged, err := store.Last(n)
	if err != nil {
		return nil, fmt.Errorf("cannot read the history: %w", err)
	}
	if damaged > 0 {
		log.Warn("history", fmt.Sprintf("skipped %s in %s", text.Count(damaged, "damaged record", "damaged records"), store.Dir))
	}
	if len(runs) == 0 {
		log.Info("history", "no runs yet")
	}
	return append([]history.Run{}, runs...), nil
}

func printRuns(runs []history.Run) {
	const row = "%-12s %-7s %7s %9s %4s %-10s %s"
	width := screen().Width
	for i, r := range runs {
		if i == 0 {
			fmt.Printf(row+"\n", "STARTED", "GPU", "TIME", "PEAK", "EXIT", "MEMORY", "COMMAND")
		}
		labels, peak, memory := []string{}, "-", "-"
		for _, g := range r.GPUs {
			labels = append(labels, g.Label)
		}
		if bytes, known := history.Peak(r.GPUs); known {
			peak = text.Bytes(bytes)
		}
		if r.Memory != nil {
			memory = *r.Memory
		}
		lasted := text.Duration(time.Duration(r.Seconds * float64(time.Second)))
		fmt.Println(text.Cut(fmt.Sprintf(row, r.Started.Local().Format("Jan 02 15:04"), text.Cut(strings.Join(labels, ","), 7),
			lasted, peak, strconv.Itoa(r.ExitCode), memory, strings.Join(r.Command, " ")), width))
	}
}
