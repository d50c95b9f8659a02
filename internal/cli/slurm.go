package cli

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/ui"
)

func slurmCommand() *command {
	var o slurm.Options
	return &command{
		Command: cli.Command{
			Name:      "slurm",
			ArgsUsage: "prolog|epilog [options]",
			Usage:     "run as Slurm's prolog or epilog",
			Description: `The prolog checks that a job's GPUs are clean, and kills nothing. The epilog
ends what is left of that job, and verifies. Both log one line to stderr and
syslog, and exit 0 unless --drain says otherwise. Without options, slurm.conf
can name gpurun itself as Prolog and Epilog.

Examples:
  gpurun slurm epilog --dry-run
  gpurun slurm prolog --drain --shared
`,
			Flags: flags(
				&option{Name: "drain", Value: choice("unverified", &o.Drain, slurm.DrainUnverified).optional(string(slurm.DrainDirty)),
					Usage: "exit 1, so that Slurm drains the node, when a GPU is dirty; or also when it cannot be checked"},
				&option{Name: "dry-run", Value: toggle(&o.DryRun), Usage: "kill nothing"},
				&option{Name: "gpu-map", Value: parsed("LIST", &o.GPUMap, slurm.ParseMap), Usage: "the GPUs' UUIDs in Slurm's order"},
				&option{Name: "shared", Value: toggle(&o.Shared), Usage: "the node has shards or MPS: memory with no owner is no reason to drain"},
				&option{Name: "grace", Value: duration(&o.Grace).withDefault("5s"), Usage: "from SIGTERM until SIGKILL"},
				&option{Name: "verify-timeout", Value: duration(&o.Timeout),
					Usage: "longest wait for the driver and for memory to return", DefaultText: "prolog 6s, epilog 30s"},
			),
		},
		operands:      []string{slurm.Prolog, slurm.Epilog},
		takesMistakes: true,
		run:           func(in *invocation) (exit, error) { return runSlurm(in, o) },
	}
}

func runSlurm(in *invocation, o slurm.Options) (exit, error) {
	name := hookName(in.commandLine)
	if !in.given("verify-timeout") {
		o.Timeout = slurm.DefaultTimeout(name)
	}
	hook, err := slurm.NewHook(name, o)
	in.fail(err)
	if f, mistaken := errors.AsType[report.Failure](in.usageError()); mistaken {
		// Any other status would drain the node.
		if name != "" {
			f.Status = exitOK
		}
		return 0, f
	}

	report := hook.Run()
	line := hook.Summary(report)
	notable := report.Result != slurm.Clean || len(report.Ended) > 0
	ui.Syslog(notable, line)
	in.log.Warn(name, line)
	if hook.Drains(report.Result) {
		return exitProblem, nil
	}
	return exitOK, nil
}

// hookName returns "prolog", "epilog" or "".
func hookName(line *commandLine) string {
	name := ""
	if len(line.args) > 0 && slices.Contains(line.command.operands, line.args[0]) {
		name = line.args[0]
	}
	if name == "" || len(line.args) > 1 {
		line.fail(errors.New("write 'gpurun slurm prolog' or 'gpurun slurm epilog', and then only options"))
	}
	return name
}
