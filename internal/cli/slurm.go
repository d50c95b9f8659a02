package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/options"
	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement"
)

var slurmCommand = subcommand{
	name: "slurm", usage: "prolog|epilog [options]", summary: "run as Slurm's prolog or epilog",
	about: `The prolog checks that a job's GPUs are clean, and kills nothing. The epilog ends
what is left of that job, and verifies. Both log one line to stderr and syslog,
and exit 0 unless --drain says otherwise. Without options, slurm.conf can name
gpurun itself as Prolog and Epilog.

Examples:
  gpurun slurm epilog --dry-run
  gpurun slurm prolog --drain --shared
`,
	options: options.Table{
		{Name: "drain", Value: "unverified", Bare: "dirty", Choices: []string{"unverified"}, Help: "exit 1, so that Slurm drains the node, when a GPU is dirty; or also when it cannot be checked"},
		{Name: "dry-run", Help: "kill nothing"},
		{Name: "gpu-map", Value: "LIST", Help: "the GPUs' UUIDs in Slurm's order"},
		{Name: "shared", Help: "the node has shards or MPS: memory with no owner is no reason to drain"},
		{Name: "grace", Value: "DURATION", Default: "5s", Help: "from SIGTERM until SIGKILL"},
		{Name: "verify-timeout", Value: "DURATION", Help: "longest wait for the driver and for memory to return (prolog 6s, epilog 30s)"},
	},
	run: runSlurm,
}

func runSlurm(v *options.Values) (exit, error) {
	hook, drain := readHook(v), v.String("drain")
	if v.Err() != nil {
		f, _ := errors.AsType[failure](usageError(v.Err(), "gpurun slurm"))
		if hook.Name != "" {
			f.status = exitOK
		}
		return 0, f
	}
	client := driver.Client{Timeout: hook.Limit()}
	if hook.Job.GPUs != "" {
		_ = client.Start() // beside the search for leftovers; Read reports the error
	}
	hook.Read = func(ctx context.Context, focus []string) (placement.Snapshot, error) {
		reading, err := client.Read(ctx, driver.Query{Depth: driver.Full, Focus: focus})
		return reading.Snapshot, err
	}

	report, finished := runHook(hook)
	if finished {
		// Otherwise the probe ends with this process.
		defer client.Close()
	}
	line, status := hook.Summary(report), exitOK
	if drain != "" && report.Result == slurm.Dirty || drain == "unverified" && report.Result == slurm.Unverified {
		line, status = line+"; draining the node", exitProblem
	}
	ui.Syslog(report.Result != slurm.Clean || len(report.Ended) > 0, line)
	log.Warn(hook.Name, line)
	return status, nil
}

func readHook(v *options.Values) slurm.Hook {
	h := slurm.Hook{DryRun: v.Bool("dry-run"), Shared: v.Bool("shared"), Grace: v.Duration("grace"), Timeout: v.Duration("verify-timeout"), ConfPath: slurm.ConfPath()}
	if len(v.Args) > 0 && (v.Args[0] == slurm.Prolog || v.Args[0] == slurm.Epilog) {
		h.Name = v.Args[0]
	}
	if h.Name == "" || len(v.Args) > 1 {
		v.Fail(errors.New("write 'gpurun slurm prolog' or 'gpurun slurm epilog', and then only options"))
	}
	// As a prolog, the epilog would kill the job that is starting.
	if slurm.Context() == slurm.Prolog && h.Name == slurm.Epilog {
		v.Fail(errors.New("slurmd runs this as the prolog, but it says 'epilog'"))
	}
	if v.String("verify-timeout") == "" {
		h.Timeout = map[string]time.Duration{slurm.Prolog: 6 * time.Second, slurm.Epilog: 30 * time.Second}[h.Name]
	}
	var err error
	if h.GPUMap, err = slurm.ParseMap(v.String("gpu-map")); err != nil {
		v.Reject("gpu-map", err)
	}
	if h.Job, err = slurm.JobFromEnv(); err != nil {
		v.Fail(err)
	}
	return h
}

// runHook turns a panic or an overrun into "unverified". Either would otherwise
// drain the node.
func runHook(h slurm.Hook) (r slurm.Report, finished bool) {
	unverified := func(why string) slurm.Report { return slurm.Report{Result: slurm.Unverified, Problems: []string{why}} }
	done := make(chan slurm.Report, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil {
				done <- unverified(fmt.Sprint("internal error: ", p))
			}
		}()
		done <- h.Run()
	}()
	select {
	case r := <-done:
		return r, true
	case <-time.After(h.Limit()):
		return unverified("the hook ran out of time"), false
	}
}
