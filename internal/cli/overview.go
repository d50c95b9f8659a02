package cli

import (
	"fmt"
	"slices"
	"strings"
)

// A summary is an option's one line in the overview.
type summary struct{ option, usage string }

// commonOptions and commonSubcommands are all that gets a line in the overview, so
// that it keeps to one screen as gpurun grows.
func commonOptions() []summary {
	return []summary{
		{"min-free", "need and reserve this on each GPU: 6G, 50% or auto"},
		{"gpus", "how many GPUs"},
		{"devices", "choose among these GPUs"},
		{"exclusive", "take idle GPUs, and keep other gpurun jobs off them"},
		{"wait", "queue until it fits"},
		{"detach", "queue, print the job's ID and return"},
		{"name", "call the job NAME"},
		{"after", "start only when JOB has succeeded"},
		{"each", "sweep: a run for each value, put in place of {NAME}"},
		{"time-limit", "end the job after 90s, 1h30m or 2d"},
		{"preemptible", "borrow idle GPUs, and give them back when asked"},
	}
}

func commonSubcommands() []string {
	return []string{"status", "jobs", "logs", "await", "cancel", "update", "promote", "requeue", "history", "clean", "doctor"}
}

// overview is what `gpurun --help` prints.
func overview(root *command, subcommands []*command) string {
	var b strings.Builder
	b.WriteString(introduction + commonUsage + "Common options (--help-all has all of them, and the exit statuses):\n")
	options := root.options()
	for _, s := range commonOptions() {
		if at := slices.IndexFunc(options, func(o *option) bool { return o.Name == s.option }); at >= 0 {
			fmt.Fprintf(&b, "%-27s %s\n", indentedSynopsis(options[at]), s.usage)
		}
	}

	b.WriteString("\nSubcommands:\n")
	var others []string
	for _, c := range subcommands {
		if slices.Contains(commonSubcommands(), c.Name) {
			b.WriteString(subcommandHelp(c))
		} else {
			others = append(others, c.Name)
		}
	}
	b.WriteString("  and " + strings.Join(others, ", ") + "\n\n")
	return b.String() + examples
}

const commonUsage = `Usage:
  gpurun [options] [--] COMMAND [ARG...]   run a job
  gpurun SUBCOMMAND [--help]

`

const examples = `Examples:
  gpurun python train.py
  gpurun --min-free 6G --wait python train.py
  gpurun -n 4 -x torchrun --standalone --nproc-per-node=gpu train.py
  gpurun --detach --name night --time-limit 8h python train.py
`
