package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// unlimited lifts a limit, for a user or a group.
	unlimited = "unlimited"
	maxReason = 100
)

// A value is what a key is set to, before its type is known.
type value struct {
	meta *toml.MetaData
	raw  toml.Primitive
}

func decode[T any](v value) (T, error) {
	var decoded T
	err := v.meta.PrimitiveDecode(v.raw, &decoded)
	return decoded, err
}

// String returns a number or a string as TOML writes it.
func (v value) String() string {
	if n, err := decode[int](v); err == nil {
		return strconv.Itoa(n)
	}
	s, _ := decode[string](v)
	return strconv.Quote(text.Cut(s, 40))
}

func (v value) isUnlimited() bool {
	s, _ := decode[string](v)
	return strings.EqualFold(s, unlimited)
}

// table goes by the result, since the library decodes any other value to a nil
// map without an error.
func (v value) table() (table, bool) {
	t, _ := decode[table](v)
	return t, t != nil
}

func (v value) count() (int, error) {
	n, err := decode[int](v)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("write a whole number without quotes, such as 4, or %q", unlimited)
	}
	return n, nil
}

// duration refuses a bare number, which is minutes to Slurm and seconds to gpurun.
func (v value) duration() (time.Duration, error) {
	s, err := decode[string](v)
	if err != nil {
		return 0, errors.New(`write a duration with its unit, in quotes, such as "30m" or "2d"`)
	}
	d, err := text.ParseDuration(s)
	if err != nil {
		return 0, fmt.Errorf("%s is not valid: %w", v, err)
	}
	return d, nil
}

func (v value) positiveDuration() (time.Duration, error) {
	d, err := v.duration()
	if err == nil && d == 0 {
		return 0, errors.New("it must be more than zero")
	}
	return d, err
}

func (v value) directory() (string, error) {
	path, _ := decode[string](v)
	if !filepath.IsAbs(path) {
		return "", errors.New(`write a path from the root, in quotes, such as "/var/lib/gpurun"`)
	}
	return filepath.Clean(path), nil
}

// words reads a string, a whole number, or a list of those. The result is not nil.
func (v value) words() ([]string, bool) {
	items, err := decode[[]toml.Primitive](v)
	if err != nil {
		items = []toml.Primitive{v.raw}
	}
	words := []string{}
	for _, item := range items {
		word, ok := value{v.meta, item}.word()
		if !ok {
			return nil, false
		}
		words = append(words, word)
	}
	return words, true
}

func (v value) word() (string, bool) {
	if n, err := decode[int](v); err == nil {
		return strconv.Itoa(n), true
	}
	s, err := decode[string](v)
	return s, err == nil
}

func (v value) names() ([]string, error) {
	names, ok := v.words()
	if !ok {
		return nil, errors.New(`write a list of names, such as ["ana", "ben"]`)
	}
	return names, nil
}

func (v value) devices() ([]string, error) {
	words, ok := v.words()
	if !ok {
		return nil, errors.New(`write GPUs as --devices takes them, in quotes, such as "0,2" or "6-7"`)
	}
	return strings.Fields(strings.ReplaceAll(strings.Join(words, ","), ",", " ")), nil
}

// reason is an administrator's words, which are shown to every user.
func (v value) reason() (string, error) {
	s, err := decode[string](v)
	if err != nil {
		return "", errors.New(`write a few words in quotes, such as "new driver"`)
	}
	return text.Cut(strings.Join(strings.Fields(s), " "), maxReason), nil
}
