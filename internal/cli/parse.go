package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/lists"
)

// An option is one row of a command's table. Its Value is always a *value.
type option = cli.GenericFlag

// flags makes a Command's Flags.
func flags(options ...*option) []cli.Flag {
	return lists.Map(options, func(o *option) cli.Flag { return o })
}

func short(letter string) []string { return []string{letter} }
func env(variable string) []string { return []string{variable} }
func valueOf(o *option) *value     { return o.Value.(*value) }

// options returns the command's table.
func (c *command) options() []*option {
	return lists.Map(c.Flags, func(f cli.Flag) *option { return f.(*option) })
}

// A commandLine is what parsing found, apart from the options' values.
type commandLine struct {
	command *command
	// args are the words that are not options.
	args []string
	// separated means that "--" came before them.
	separated bool
	// wantsHelp is for --help, and wantsFullHelp for --help-all.
	wantsHelp, wantsFullHelp bool
	// written has the text of each option that is on the command line, by long name.
	written map[string]string
	// mistake is the first usage error.
	mistake error
}

// parse stores each option's value, from args or else from the environment. It
// goes on after a mistake, since --help, --log-format and --report still apply.
func (c *command) parse(args []string) *commandLine {
	line := normalize(c, args)
	words := []string{c.Name}
	for name, text := range line.written {
		words = append(words, "--"+name+"="+text)
	}

	c.HideHelp = true // ours is laid out for 80 columns
	// This ends Run once the flags are parsed. It would go on to look for flag
	// actions, which we have none of, with a regexp for each pair of flags.
	errParsed := errors.New("parsed")
	c.Before = func(*cli.Context) error { return errParsed }
	context := cli.NewContext(&cli.App{}, nil, nil)
	context.Command = &c.Command
	if err := c.Run(context, words...); !errors.Is(err, errParsed) {
		line.fail(err)
	}
	line.checkValues()
	return line
}

func (l *commandLine) checkValues() {
	for _, o := range l.command.options() {
		v := valueOf(o)
		switch {
		case v.err == nil:
		case l.given(o.Name):
			l.fail(fmt.Errorf("--%s %s: %w", o.Name, v.text, v.err))
		default:
			l.fail(fmt.Errorf("%s=%s: %w", o.EnvVars[0], v.text, v.err))
		}
	}
}

// given reports whether an option is on the command line, not just in the environment.
func (l *commandLine) given(name string) bool {
	_, ok := l.written[name]
	return ok
}

// fail records a mistake, unless there is one already.
func (l *commandLine) fail(err error) {
	if l.mistake == nil {
		l.mistake = err
	}
}

// errArgument is for a subcommand that takes only options, and was given more.
func (l *commandLine) errArgument() error {
	return fmt.Errorf("unexpected %q; to run a program named %s, write 'gpurun -- %[2]s'", l.args[0], l.command.Name)
}
