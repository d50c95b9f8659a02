package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// The help is laid out here, since urfave/cli's templates neither wrap at 80
// columns nor keep the order of the table.
const helpIndent, helpWidth = 28, 80

func helpCommand() *command {
	return &command{
		Command: cli.Command{
			Name:      "help",
			ArgsUsage: "[SUBCOMMAND]",
			Usage:     "print this help, or a subcommand's",
			Description: `Print the same as --help does.

Examples:
  gpurun help
  gpurun help clean
`,
		},
		run: runHelp,
	}
}

func runHelp(in *invocation) (exit, error) {
	topic := launchCommand()
	if len(in.args) > 0 {
		topic = commandNamed(subcommands(), in.args[0])
	}
	if topic == nil || len(in.args) > 1 {
		in.fail(errors.New("name one of the subcommands: " + strings.Join(subcommandNames(), ", ")))
	}
	if err := in.usageError(); err != nil {
		return 0, err
	}
	fmt.Print(topic.help())
	return exitOK, nil
}

func (c *command) help() string {
	if c.wraps {
		return mainIntroduction + subcommandsHelp() + c.optionsHelp() + mainConclusion
	}
	usage := "Usage: " + c.fullName() + " " + c.ArgsUsage + "\n\n"
	introduction, examples, _ := strings.Cut(c.Description, "Examples:\n")
	return usage + introduction + c.optionsHelp() + "Examples:\n" + examples
}

func subcommandsHelp() string {
	var b strings.Builder
	for _, c := range subcommands() {
		fmt.Fprintf(&b, "  %-12s %s\n", c.Name, c.Usage)
	}
	return "Subcommands:\n" + b.String() + "\n"
}

// optionsHelp gives a paragraph for each category.
func (c *command) optionsHelp() string {
	var b strings.Builder
	options := c.options()
	for i, o := range options {
		if i == 0 || options[i-1].Category != o.Category {
			b.WriteString(cmp.Or(o.Category, "Options") + ":\n")
		}
		b.WriteString(optionHelp(o))
		if i == len(options)-1 || options[i+1].Category != o.Category {
			b.WriteString("\n")
		}
	}
	return b.String()
}

func optionHelp(o *option) string {
	line := "  " + synopsis(o)
	if len(o.Aliases) == 0 {
		line = "    " + line
	}
	usage := o.Usage
	if o.GetDefaultText() != "" {
		usage += " (" + o.GetDefaultText() + ")"
	}

	var b strings.Builder
	for i, word := range strings.Fields(usage) {
		longSynopsis := i == 0 && len(line) >= helpIndent
		if longSynopsis || len(line)+1+len(word) > helpWidth {
			b.WriteString(line + "\n")
			line = ""
		}
		line = fmt.Sprintf("%-*s %s", helpIndent, line, word)
	}
	return b.String() + line + "\n"
}

// synopsis returns "-m, --min-free SIZE".
func synopsis(o *option) string {
	names := "--" + o.Name
	for _, letter := range o.Aliases {
		names = "-" + letter + ", " + names
	}
	v := valueOf(o)
	switch {
	case v.isSwitch():
		return names
	case v.takesNextWord():
		return names + " " + v.placeholder
	}
	return names + "[=" + v.placeholder + "]"
}

const mainIntroduction = `Run a job on the freest GPU, end all its processes when it ends, and verify
that its memory came back.

Usage:
  gpurun [options] [--] COMMAND [ARG...]   run a job
  gpurun [options]                         only choose, and print export lines
  gpurun SUBCOMMAND [--help]

`

const mainConclusion = `SIZE is binary: 6G, 6.5GiB, 6144M, or 50% of each card. DURATION is 30 (in
seconds), 90s, 1h30m, 2d or 1:30:00. GPURUN_MIN_FREE and the like give defaults.

The exit status is the job's, or 75 if no GPU fits now, 123 if something of the
job remains, 124 at a limit, 125 for gpurun's own error, and 126 or 127 if
COMMAND cannot be run.

Examples:
  gpurun python train.py
  gpurun --min-free 6G --wait python train.py
  gpurun -n 4 -x torchrun --standalone --nproc-per-node=gpu train.py
  eval "$(gpurun --min-free 6G)" || exit
`
