package cli

import (
	"fmt"
	"strings"
)

func mainHelp() string {
	var commands strings.Builder
	for _, s := range subcommands() {
		fmt.Fprintf(&commands, "  %-12s %s\n", s.name, s.summary)
	}
	return `Run a job on the freest GPU, end all its processes when it ends, and verify
that its memory came back.

Usage:
  gpurun [options] [--] COMMAND [ARG...]   run a job
  gpurun [options]                         only choose, and print export lines
  gpurun SUBCOMMAND [--help]

Subcommands:
` + commands.String() + `
Which GPUs:
` + placeOptions.Help() + `
The job:
` + jobOptions.Help() + `
Messages:
` + outputOptions.Help() + `
SIZE is binary: 6G, 6.5GiB, 6144M, or 50% of each card. DURATION is 30 (in
seconds), 90s, 1h30m or 2d. GPURUN_MIN_FREE and the like give defaults.

The exit status is the job's, or 75 if no GPU fits now, 123 if something of the
job remains, 124 at a limit, 125 for gpurun's own error, and 126 or 127 if
COMMAND cannot be run.

Examples:
  gpurun python train.py
  gpurun --min-free 6G --wait python train.py
  gpurun -n 4 -x torchrun --standalone --nproc-per-node=gpu train.py
  eval "$(gpurun --min-free 6G)" || exit
`
}

func (s subcommand) help() string {
	intro, examples, _ := strings.Cut(s.about, "Examples:\n")
	help := "Usage: gpurun " + strings.TrimSpace(s.name+" "+s.usage) + "\n\n" + intro
	if len(s.options) > 0 {
		help += "Options:\n" + s.options.Help() + "\n"
	}
	return help + "Examples:\n" + examples
}
