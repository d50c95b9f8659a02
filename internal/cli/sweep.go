package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/sweep"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// wordBreak is in no argument, so it can join those of a repeated option.
const wordBreak = "\x00"

// sweepOptions make a sweep's table. They are not stored.
type sweepOptions struct {
	each, eachRow []string
	dryRun        bool
}

func (s sweepOptions) isSweep() bool { return len(s.each)+len(s.eachRow) > 0 }

func (o *launchOptions) sweepRows() []*option {
	return []*option{
		{Name: "each", Value: wordList("NAME=VALUES", &o.each, wordBreak),
			Usage: "detach a run for each value, such as 0.1,0.01 or 1..5, put in place of {NAME}; repeatable"},
		{Name: "each-row", Value: wordList("FILE", &o.eachRow, wordBreak),
			Usage: "the same for each row of a CSV file, whose header has the names"},
		{Name: "max-running", Value: parsed("N", &o.MaxRunning, parseMaxRunning),
			Usage: "run at most N of the sweep at once"},
		{Name: "dry-run", Value: toggle(&o.dryRun),
			Usage: "print the sweep's commands, or the submission to Slurm, and start nothing"},
	}
}

func parseMaxRunning(written string) (int, error) {
	n, err := strconv.ParseUint(written, 10, 31)
	if err != nil || n == 0 {
		return 0, errors.New("write how many runs, at least 1")
	}
	return int(n), nil
}

// implyDetach applies the rules that tie a sweep's options to the others.
func (o *launchOptions) implyDetach(line *commandLine) {
	if o.isSweep() && line.given("detach") && !o.Detach {
		line.fail(errors.New("a sweep is always detached; to wait for it, write gpurun await $(gpurun --each ...)"))
	}
	if o.Slurm && line.given("detach") && !o.Detach {
		line.fail(errors.New("--slurm always detaches; to wait for the job, write gpurun await $(gpurun --slurm ...)"))
	}
	o.Detach = o.Detach || o.isSweep() || o.Slurm
	if line.given("max-running") && !o.isSweep() {
		line.fail(errors.New("--max-running is for a sweep, so it needs --each or --each-row"))
	}
	if line.given("dry-run") && !o.isSweep() && !o.Slurm {
		line.fail(errors.New("--dry-run is for a sweep, so it needs --each or --each-row; or for --slurm"))
	}
}

// runSweep detaches a sweep and prints its ID, or only prints its commands.
func (o *launchOptions) runSweep(request launch.Request, log *ui.Log) (exit, error) {
	table, err := o.table(request.Spec, log)
	if err == nil && o.dryRun && o.Slurm {
		return exitOK, printSubmission(request.Spec, table, log)
	}
	if err == nil && o.dryRun {
		return exitOK, printCommands(request.Spec, table, "")
	}
	if err == nil {
		err = checkCommands(request.Spec, table)
	}
	switch {
	case err == nil:
		return o.printDetached(request, table, log)
	case o.dryRun:
		return 0, err
	case table.IsIn(request.Report):
		request.Report = ""
	}
	return o.refuse(request, err, log), nil
}

func (o *launchOptions) table(spec job.Spec, log *ui.Log) (job.Table, error) {
	table, warnings, err := sweep.NewTable(o.eachRow, o.each)
	if err != nil {
		return nil, err
	}
	if err := sweep.CheckScripts(spec.Command, table); err != nil {
		return table, err
	}
	words := append([]string{spec.Output, spec.Report}, spec.Command...)
	if err := sweep.CheckSpelling(words, table); err != nil {
		return table, err
	}
	for _, warning := range append(warnings, sweep.Unused(words, table)...) {
		log.Warn("parameter", warning)
	}
	return table, nil
}

// checkCommands finds now what would fail a run in the night.
func checkCommands(spec job.Spec, table job.Table) error {
	for _, command := range sweep.Commands(spec.Command, table) {
		if err := checkProgram(spec, command); err != nil {
			return err
		}
	}
	return nil
}

// printCommands prints lines that a shell can run, and that a terminal does not act on.
func printCommands(spec job.Spec, table job.Table, prefix string) error {
	plan := job.Plan{Command: spec.Command, Table: table}
	out := bufio.NewWriter(os.Stdout) // which keeps its first error
	for i := range plan.Len() {
		run := plan.Run(job.Submission{}, i)
		fmt.Fprintf(out, "%s", prefix)
		for _, p := range run.Row.Unseen {
			fmt.Fprintf(out, "%s=%s ", job.Variable(p.Name), text.QuoteVisibly(p.Value))
		}
		fmt.Fprintf(out, "%s\n", text.QuoteVisibly(run.Command...))
	}
	return out.Flush()
}
