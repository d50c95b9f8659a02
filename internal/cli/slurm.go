package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement"
)

func slurmCommand() *command {
	var o slurmOptions
	return &command{
		Command: cli.Command{
			Name:      "slurm",
			ArgsUsage: "prolog|epilog [options]",
			Usage:     "run as Slurm's prolog or epilog",
			Description: `The prolog checks that a job's GPUs are clean, and kills nothing. The epilog ends
what is left of that job, and verifies. Both log one line to stderr and syslog,
and exit 0 unless --drain says otherwise. Without options, slurm.conf can name
gpurun itself as Prolog and Epilog.

Examples:
  gpurun slurm epilog --dry-run
  gpurun slurm prolog --drain --shared
`,
			Flags: flags(
				&option{Name: "drain", Value: choice("unverified", &o.drain, "unverified").optional("dirty"),
					Usage: "exit 1, so that Slurm drains the node, when a GPU is dirty; or also when it cannot be checked"},
				&option{Name: "dry-run", Value: toggle(&o.hook.DryRun), Usage: "kill nothing"},
				&option{Name: "gpu-map", Value: parsed("LIST", &o.hook.GPUMap, slurm.ParseMap), Usage: "the GPUs' UUIDs in Slurm's order"},
				&option{Name: "shared", Value: toggle(&o.hook.Shared), Usage: "the node has shards or MPS: memory with no owner is no reason to drain"},
				&option{Name: "grace", Value: duration(&o.hook.Grace).withDefault("5s"), Usage: "from SIGTERM until SIGKILL"},
				&option{Name: "verify-timeout", Value: duration(&o.hook.Timeout),
					Usage: "longest wait for the driver and for memory to return", DefaultText: "prolog 6s, epilog 30s"},
			),
		},
		reserved: true,
		operands: []string{slurm.Prolog, slurm.Epilog},
		run:      o.run,
	}
}

type slurmOptions struct {
	hook  slurm.Hook
	drain string
}

func (o *slurmOptions) run(in *invocation) (exit, error) {
	hook, drain := completeHook(o.hook, in.commandLine), o.drain
	if f, mistaken := errors.AsType[failure](in.usageError()); mistaken {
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

func completeHook(h slurm.Hook, line *commandLine) slurm.Hook {
	h.ConfPath = slurm.ConfPath()
	if len(line.args) > 0 && (line.args[0] == slurm.Prolog || line.args[0] == slurm.Epilog) {
		h.Name = line.args[0]
	}
	if h.Name == "" || len(line.args) > 1 {
		line.fail(errors.New("write 'gpurun slurm prolog' or 'gpurun slurm epilog', and then only options"))
	}
	// As a prolog, the epilog would kill the job that is starting.
	if slurm.Context() == slurm.Prolog && h.Name == slurm.Epilog {
		line.fail(errors.New("slurmd runs this as the prolog, but it says 'epilog'"))
	}
	if !line.given("verify-timeout") {
		h.Timeout = map[string]time.Duration{slurm.Prolog: 6 * time.Second, slurm.Epilog: 30 * time.Second}[h.Name]
	}
	var err error
	if h.Job, err = slurm.JobFromEnv(); err != nil {
		line.fail(err)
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
