package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
)

// normalize reduces the GNU spellings of options to one name=value each.
// urfave/cli knows neither -m6G, nor -xn2, nor an optional value, nor an option
// after an argument, and it stops at the first mistake.
func normalize(c *command, args []string) *commandLine {
	line := &commandLine{command: c, written: map[string]string{}}
	help := &option{Name: "help", Aliases: short("h"), Value: toggle(new(bool))}
	helpAll := &option{Name: "help-all", Value: toggle(new(bool))}
	n := normalizer{line: line, options: append(c.options(), help, helpAll), rest: args}

	for len(n.rest) > 0 {
		word := n.rest[0]
		isOption := len(word) > 1 && word[0] == '-'
		if c.wraps && !isOption {
			break
		}
		n.next()
		if word == "--" {
			line.separated = true
			break
		}
		if isOption {
			n.option(word)
		} else {
			line.args = append(line.args, word)
		}
	}
	line.args = append(line.args, n.rest...)
	line.wantsHelp, line.wantsFullHelp = line.given(help.Name), line.given(helpAll.Name)
	delete(line.written, help.Name)
	delete(line.written, helpAll.Name)
	return line
}

type normalizer struct {
	line    *commandLine
	options []*option
	rest    []string // the words not yet read
}

func (n *normalizer) next() string {
	word := n.rest[0]
	n.rest = n.rest[1:]
	return word
}

// option reads a word that starts with a dash. As in Go's flag package, a long
// name may have just one.
func (n *normalizer) option(word string) {
	name, attached, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
	long := n.byName(name)
	letter := n.byLetter(word[1:2])
	switch {
	case long != nil && hasValue:
		n.record(long, attached)
	case long != nil:
		n.detached(long)
	case letter != nil && !strings.Contains(name, "-"):
		n.short(letter, word[2:])
	default:
		n.unknown(word, name)
	}
}

// short reads what follows an option's letter in the same word.
func (n *normalizer) short(o *option, tail string) {
	switch {
	case tail == "":
		n.detached(o)
	case tail[0] == '=':
		n.record(o, tail[1:])
	case valueOf(o).isSwitch():
		n.detached(o)
		n.rest = append([]string{"-" + tail}, n.rest...)
	default:
		n.record(o, tail)
	}
}

// detached reads an option that has no value in its own word.
func (n *normalizer) detached(o *option) {
	v := valueOf(o)
	switch {
	case !v.takesNextWord():
		n.record(o, v.implied)
	case len(n.rest) == 0 || strings.HasPrefix(n.rest[0], "--"):
		n.line.fail(fmt.Errorf("--%s needs a value: --%[1]s %s", o.Name, v.placeholder))
	default:
		n.record(o, n.next())
	}
}

// record lets a later value replace an earlier one, except in a list.
func (n *normalizer) record(o *option, written string) {
	if written == "" {
		n.line.fail(fmt.Errorf("--%s has an empty value", o.Name))
	}
	if separator := valueOf(o).separator; separator != "" && n.line.given(o.Name) {
		written = n.line.written[o.Name] + separator + written
	}
	n.line.written[o.Name] = written
}

func (n *normalizer) unknown(word, name string) {
	spelled, _, hasValue := strings.Cut(word, "=")
	meant := n.suggest(spelled, name)
	if meant == nil {
		n.line.fail(fmt.Errorf("unknown option %s", spelled))
		return
	}
	n.line.fail(fmt.Errorf("unknown option %s; did you mean --%s?", spelled, meant.Name))
	// Its value must not be taken for the job's command.
	valueFollows := valueOf(meant).takesNextWord() && !hasValue && !hasAttachedNumber(spelled)
	if valueFollows && len(n.rest) > 0 {
		n.next()
	}
}

func (n *normalizer) byName(name string) *option {
	found, _ := lists.Find(n.options, func(o *option) bool { return o.Name == name })
	return found
}

func (n *normalizer) byLetter(letter string) *option {
	found, _ := lists.Find(n.options, func(o *option) bool { return slices.Contains(o.Aliases, letter) })
	return found
}
