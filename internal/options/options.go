// Package options parses a command line against a table of options. The same
// table gives the help and the shell completions.
package options

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// An Option is one row of a table.
type Option struct {
	Name, Short string
	// Value names the option's value in the help. A switch has none.
	Value string
	// Bare is the value of an option that may go without one: --drain[=VALUE].
	Bare    string
	Default string
	Help    string
	Choices []string // the only values, if any
	Repeats bool
	// FromEnv lets GPURUN_<NAME> give it.
	FromEnv bool
}

// Variable returns the option's name in the environment.
func (o Option) Variable() string {
	return "GPURUN_" + strings.ToUpper(strings.ReplaceAll(o.Name, "-", "_"))
}

// A Table is the options of one command.
type Table []Option

// Values is a parsed command line. Its getters keep their first error for Err.
type Values struct {
	// Args are the words that are not options.
	Args []string
	// Separated means that "--" came before them.
	Separated bool

	table Table
	given []string
	flags *cli.Context
	err   error
}

var help = Option{Name: "help", Short: "h"}

// Parse reads args. With wraps, the first word that is no option ends the
// options. It gets as far as it can, and leaves a problem for Err.
func (t Table) Parse(args []string, wraps bool) *Values {
	v := &Values{table: append(slices.Clone(t), help)}
	words := []string{"gpurun"}
	for len(args) > 0 && !v.Separated {
		word := args[0]
		switch args = args[1:]; {
		case word == "--":
			v.Separated = true
		case len(word) > 1 && word[0] == '-':
			var spelled string
			if spelled, args = v.spell(word, args); spelled != "" {
				words = append(words, spelled)
			}
		case wraps:
			v.Args, args = append([]string{word}, args...), nil
		default:
			v.Args = append(v.Args, word)
		}
	}
	v.Args = append(v.Args, args...)

	app := cli.App{
		Name: "gpurun", HideHelp: true, HideVersion: true, Writer: io.Discard, ErrWriter: io.Discard,
		ExitErrHandler: func(*cli.Context, error) {},
		Action:         func(c *cli.Context) error { v.flags = c; return nil },
	}
	for _, o := range t {
		app.Flags = append(app.Flags, o.flag())
	}
	if err := app.Run(words); err != nil {
		v.Fail(err)
		v.flags = cli.NewContext(&app, nil, nil)
	}
	return v
}

// flag makes a switch a string too, so that a bad value gets our own message.
func (o Option) flag() cli.Flag {
	var env []string
	if o.FromEnv && os.Getenv(o.Variable()) != "" {
		env = []string{o.Variable()}
	}
	if o.Repeats {
		return &cli.StringSliceFlag{Name: o.Name, EnvVars: env}
	}
	return &cli.StringFlag{Name: o.Name, Value: o.Default, EnvVars: env}
}

// spell rewrites one option as --name=value. The flag package knows neither
// -n2 nor -xw, and stops at its first error.
func (v *Values) spell(word string, rest []string) (string, []string) {
	name, value, attached := strings.Cut(strings.TrimLeft(word, "-"), "=")
	at := slices.IndexFunc(v.table, func(o Option) bool { return o.Name == name })
	if at < 0 && word[1] != '-' && !strings.Contains(name, "-") {
		at = slices.IndexFunc(v.table, func(o Option) bool { return o.Short == word[1:2] })
		value, attached = strings.TrimPrefix(word[2:], "="), len(word) > 2
		if at >= 0 && attached && v.table[at].Value == "" && word[2] != '=' {
			rest, attached = append([]string{"-" + value}, rest...), false
		}
	}
	if at < 0 {
		return "", v.unknown(word, name, rest)
	}
	o := v.table[at]
	switch {
	case attached:
	case o.Value == "":
		value = "true"
	case o.Bare != "":
		value = o.Bare
	case len(rest) == 0 || strings.HasPrefix(rest[0], "--"):
		v.Fail(fmt.Errorf("--%s needs a value: --%[1]s %s", o.Name, o.Value))
		return "", rest
	default:
		value, rest = rest[0], rest[1:]
	}
	if value == "" {
		v.Fail(fmt.Errorf("--%s has an empty value", o.Name))
	}
	// cli would answer this one with help of its own.
	if v.given = append(v.given, o.Name); o.Name == help.Name {
		return "", rest
	}
	return "--" + o.Name + "=" + value, rest
}

func (v *Values) unknown(word, name string, rest []string) []string {
	word, _, attached := strings.Cut(word, "=")
	names := make([]string, len(v.table))
	for i, o := range v.table {
		names[i] = o.Name
	}
	at := slices.Index(names, text.Nearest(name, names))
	if at < 0 {
		v.Fail(fmt.Errorf("unknown option %s", word))
		return rest
	}
	v.Fail(fmt.Errorf("unknown option %s; did you mean --%s?", word, names[at]))
	if o := v.table[at]; o.Value != "" && o.Bare == "" && !attached && len(rest) > 0 {
		return rest[1:]
	}
	return rest
}

// Fail records a problem, unless there is one already.
func (v *Values) Fail(err error) {
	if v.err == nil {
		v.err = err
	}
}

// Err returns the first problem.
func (v *Values) Err() error { return v.err }

// Given reports whether the option is on the command line.
func (v *Values) Given(name string) bool { return slices.Contains(v.given, name) }

// Reject records that an option's value is bad, and where it came from.
func (v *Values) Reject(name string, why error) {
	source := "--" + name + " "
	if !v.Given(name) {
		source = Option{Name: name}.Variable() + "="
	}
	v.Fail(fmt.Errorf("%s%s: %w", source, v.flags.String(name), why))
}

// String returns an option's value, or its default.
func (v *Values) String(name string) string {
	value := v.flags.String(name)
	o := v.table[slices.IndexFunc(v.table, func(o Option) bool { return o.Name == name })]
	if len(o.Choices) > 0 && value != "" && value != o.Bare && !slices.Contains(o.Choices, value) {
		v.Reject(name, errors.New("write "+strings.Join(o.Choices, " or ")))
	}
	return value
}

// Strings returns the values of an option that repeats.
func (v *Values) Strings(name string) []string { return v.flags.StringSlice(name) }

// Bool returns whether a switch is on.
func (v *Values) Bool(name string) bool {
	switch strings.ToLower(v.flags.String(name)) {
	case "true", "1", "yes", "on":
		return true
	case "", "false", "0", "no", "off":
	default:
		v.Reject(name, errors.New("write true or false"))
	}
	return false
}

// Duration returns an option's value, or zero if it has none.
func (v *Values) Duration(name string) time.Duration {
	if v.String(name) == "" {
		return 0
	}
	d, err := text.ParseDuration(v.String(name))
	if err != nil {
		v.Reject(name, err)
	}
	return d
}
