package cli

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

var errNotPositive = errors.New("it must be more than zero")

// A value is an option's flag.Value. It parses text into a typed variable.
type value struct {
	// placeholder names the value in the help. A switch has none.
	placeholder string
	// implied is the value of an option that may be written without one.
	implied string
	// choices are offered by the completions.
	choices []string
	// separator, if set, joins the values of an option that is given again.
	separator string
	// store replaces the variable's value.
	store func(written string) error

	text string
	err  error
}

// Set keeps its error for later: a bad variable does no harm if the command
// line overrides it, and the other options are wanted in any case.
func (v *value) Set(written string) error {
	v.text = written
	v.err = v.store(written)
	return nil
}

func (v *value) String() string      { return v.text }
func (v *value) isSwitch() bool      { return v.placeholder == "" }
func (v *value) takesNextWord() bool { return v.implied == "" }

// withDefault gives the value a default, which the help then shows.
func (v *value) withDefault(written string) *value {
	_ = v.Set(written)
	return v
}

// then has the value call given whenever the user sets it, by option or by variable.
func (v *value) then(given func()) *value {
	store := v.store
	v.store = func(written string) error {
		defer given()
		return store(written)
	}
	return v
}

// parsed is a value of any type that has a parser.
func parsed[T any](placeholder string, to *T, parse func(string) (T, error)) *value {
	return &value{placeholder: placeholder, store: func(written string) (err error) {
		*to, err = parse(written)
		return err
	}}
}

// toggle is a switch: on if it is merely named.
func toggle(to *bool) *value {
	v := parsed("", to, parseSwitch)
	v.implied = "true"
	return v
}

func parseSwitch(written string) (bool, error) {
	switch strings.ToLower(written) {
	case "true", "1", "yes", "on":
		return true, nil
	case "false", "0", "no", "off":
		return false, nil
	}
	return false, errors.New("write true or false")
}

// anyText is a value that is taken as it is written.
func anyText[T ~string](placeholder string, to *T) *value {
	return parsed(placeholder, to, func(written string) (T, error) { return T(written), nil })
}

// choice is one of a few words.
func choice[T ~string](placeholder string, to *T, choices ...T) *value {
	v := &value{placeholder: placeholder}
	v.choices = lists.Map(choices, func(word T) string { return string(word) })
	v.store = func(written string) error {
		*to = T(written)
		if written == v.implied || slices.Contains(v.choices, written) {
			return nil
		}
		return errors.New("write " + strings.Join(v.choices, " or "))
	}
	return v
}

// optional lets the value be left out, as in --drain[=unverified].
func (v *value) optional(implied string) *value {
	v.implied = implied
	return v
}

// repeatable lets the option be given again. Its values are joined by commas.
func (v *value) repeatable() *value {
	v.separator = ","
	return v
}

func splitList(written string) []string {
	return lists.Map(strings.Split(written, ","), strings.TrimSpace)
}

// wordList is a repeatable option whose values may have commas, and not the separator.
func wordList(placeholder string, to *[]string, separator string) *value {
	split := func(written string) ([]string, error) { return strings.Split(written, separator), nil }
	v := parsed(placeholder, to, split)
	v.separator = separator
	return v
}

func duration(to *time.Duration) *value { return parsed("DURATION", to, text.ParseDuration) }

func positiveDuration(to *time.Duration) *value {
	return parsed("DURATION", to, func(written string) (time.Duration, error) {
		d, err := text.ParseDuration(written)
		if err == nil && d == 0 {
			return 0, errNotPositive
		}
		return d, err
	})
}

func parseSize(written string) (placement.Size, error) {
	bytes, fraction, err := text.ParseSize(written)
	return placement.Size{Bytes: bytes, Fraction: fraction}, err
}

func positiveSize(to *placement.Size) *value {
	return parsed("SIZE", to, func(written string) (placement.Size, error) {
		size, err := parseSize(written)
		if err == nil && size == (placement.Size{}) {
			return size, errNotPositive
		}
		return size, err
	})
}
