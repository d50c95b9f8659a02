package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/batch"
	"github.com/gpurun/gpurun/internal/slurm/task"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

func (o *launchOptions) slurmRows() []*option {
	return []*option{
		{Name: "slurm", Value: toggle(&o.Slurm),
			Usage: "as --detach, with Slurm as the queue"},
		{Name: "sbatch", Value: wordList("OPTION", &o.Sbatch, wordBreak),
			Usage: "pass an option to sbatch, as in --sbatch=--partition=long; repeatable"},
	}
}

// forSlurm refuses the options that cannot work there. Defaults from the environment are
// meant for gpurun's own queue, and are passed over.
func forSlurm(spec job.Spec, line *commandLine) job.Spec {
	if !spec.Slurm {
		if line.given("sbatch") {
			line.fail(errors.New("--sbatch needs --slurm"))
		}
		return spec
	}
	for _, o := range []struct{ name, instead string }{
		{"devices", "Slurm chooses the GPUs: use --gpus N, or --sbatch=--gres=gpu:TYPE:N"},
		{"exclude", "Slurm chooses the GPUs: to avoid a node, use --sbatch=--exclude=NODE"},
		{"model", "use --sbatch=--gres=gpu:TYPE:N, or --sbatch=--constraint=FEATURE"},
		{"min-free", "Slurm gives whole GPUs: for a large one, use --sbatch=--gres=gpu:TYPE:N"},
		{"wait-timeout", "use --sbatch=--deadline=TIME"},
		{"preemptible", "use the site's --sbatch=--qos=NAME or --sbatch=--partition=NAME"},
	} {
		isLeftToUs := o.name == "min-free" && spec.LearnSize // a whole GPU will do
		if line.given(o.name) && !isLeftToUs {
			line.fail(fmt.Errorf("--%s cannot work with --slurm; %s", o.name, o.instead))
		}
	}
	if !line.given("gpus") {
		spec.Count = 1 // even from within a Slurm job
	}
	if !line.given("time-limit") && batch.GivesTime(spec) {
		spec.TimeLimit = 0
	}
	spec.Devices, spec.Exclude, spec.Model, spec.Size, spec.LearnSize = "", "", "", nil, false
	spec.WaitTimeout, spec.Preemptible = job.NoTimeout, false
	line.fail(batch.Check(spec))
	if line.given("gpus") {
		line.fail(batch.CheckCount(spec))
	}
	return spec
}

// forBatch completes a job for Slurm, or with a table a sweep.
func forBatch(spec job.Spec, table job.Table, log *ui.Log) (r batch.Request, err error) {
	r = batch.Request{Table: table, Log: log}
	if r.Store, err = history.Default(); err != nil {
		return r, fmt.Errorf("--slurm keeps a job beside the history: %w", err)
	}
	r.Job, err = submissionOf(spec, log)
	return r, err
}

func submit(spec job.Spec, table job.Table, log *ui.Log) (id string, err error) {
	if table == nil { // a sweep's have been looked for
		if err := checkProgram(spec, spec.Command); err != nil {
			return "", err
		}
	}
	r, err := forBatch(spec, table, log)
	if err != nil {
		return "", err
	}
	return r.Submit(context.Background())
}

// checkProgram looks now for the program of a job that runs later, and perhaps on another host.
func checkProgram(spec job.Spec, command []string) error {
	_, err := findProgram(command)
	if f, missing := errors.AsType[report.Failure](err); missing && spec.Slurm && f.Hint == "" {
		f.Hint = "if only the nodes have it, write 'env " + command[0] + "'"
		return f
	}
	return err
}

// printSubmission is --slurm --dry-run.
func printSubmission(spec job.Spec, table job.Table, log *ui.Log) error {
	r, err := forBatch(spec, table, log)
	if err != nil {
		return err
	}
	if err := r.Print(context.Background(), os.Stdout); err != nil {
		return err
	}
	if table != nil {
		return printCommands(spec, table, "# ")
	}
	_, err = fmt.Println("# " + text.QuoteVisibly(spec.Command...))
	return err
}

// isTask recognises the line of a batch script: gpurun slurm task STORE ID.
func isTask(args []string) bool {
	return len(args) == 4 && args[0] == "slurm" && args[1] == batch.Entry
}

// runTask runs a stored job in its allocation.
func runTask(args []string, log *ui.Log) exit {
	t, err := task.Open(history.Store{Dir: args[2]}, args[3])
	if err != nil {
		report.FailureOf(err).Say(log)
		return exitError
	}
	configureLog(log, t.Job.Messages)
	log.Job = t.Job.ID
	return t.Run(newLauncher, findProgram, log)
}
