package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/lists"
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
		return in.refuse(errors.New("name one of the subcommands: " + strings.Join(subcommandNames(), ", ")))
	}
	fmt.Print(topic.help())
	return exitOK, nil
}

func (c *command) help() string {
	if c.wraps {
		return overview(c, subcommands())
	}
	return c.fullHelp()
}

func (c *command) fullHelp() string {
	if c.wraps {
		return introduction + fullUsage + subcommandsHelp() + c.optionsHelp() + valuesAndStatuses + examples + evalExample
	}
	usage := "Usage: " + c.fullName() + " " + c.ArgsUsage + "\n\n"
	about, uses, _ := strings.Cut(c.Description, "Examples:\n")
	return usage + about + c.optionsHelp() + "Examples:\n" + uses
}

func subcommandsHelp() string {
	return "Subcommands:\n" + strings.Join(lists.Map(subcommands(), subcommandHelp), "") + "\n"
}

func subcommandHelp(c *command) string { return fmt.Sprintf("  %-12s %s\n", c.Name, c.Usage) }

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
	line := indentedSynopsis(o)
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

// indentedSynopsis sets the long names one below the other.
func indentedSynopsis(o *option) string {
	if len(o.Aliases) == 0 {
		return "      " + synopsis(o)
	}
	return "  " + synopsis(o)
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

const introduction = `Run a job on the freest GPU, end all its processes when it ends, and verify
that its memory came back.

`

const fullUsage = `Usage:
  gpurun [options] [--] COMMAND [ARG...]   run a job
  gpurun [options]                         only choose, and print export lines
  gpurun SUBCOMMAND [--help]

`

const valuesAndStatuses = `SIZE is binary: 6G, 6.5GiB, 6144M, or 50% of each card. DURATION is 30 (in
seconds), 90s, 1h30m, 2d or 1:30:00. GPURUN_MIN_FREE and the like give defaults.

The exit status is the job's, or 75 if no GPU fits now, 123 if something of the
job remains, 124 at a limit, 125 for gpurun's own error, and 126 or 127 if
COMMAND cannot be run.

`

const evalExample = `  eval "$(gpurun --min-free 6G)" || exit
`
