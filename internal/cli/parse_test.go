package cli

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/urfave/cli/v2"
)

// sample has an option of each kind.
type sample struct {
	wait, quiet bool
	grace       time.Duration
	keep        []string
	drain       string
}

func (s *sample) command(wraps bool) *command {
	return &command{wraps: wraps, Command: cli.Command{Name: "sample", Flags: flags(
		&option{Name: "wait", Aliases: short("w"), EnvVars: env("SAMPLE_WAIT"), Value: toggle(&s.wait)},
		&option{Name: "quiet", Aliases: short("q"), Value: toggle(&s.quiet)},
		&option{Name: "grace", Aliases: short("g"), EnvVars: env("SAMPLE_GRACE"), Value: duration(&s.grace).withDefault("1ns")},
		&option{Name: "keep", Aliases: short("k"), EnvVars: env("SAMPLE_KEEP"), Value: parsed("NAME", &s.keep, parseProgramNames).repeatable()},
		&option{Name: "drain", Value: choice("all", &s.drain, "all").optional("some")},
	)}}
}

// setVariables applies the NAME=value words that begin a line, and returns the rest.
func setVariables(t *testing.T, line string) []string {
	words := strings.Fields(line)
	for len(words) > 0 && words[0][0] >= 'A' && words[0][0] <= 'Z' {
		name, value, _ := strings.Cut(words[0], "=")
		t.Setenv(name, value)
		words = words[1:]
	}
	return words
}

func TestSpellings(t *testing.T) {
	for line, want := range map[string]sample{
		"":                          {grace: 1},
		"-qwg2":                     {quiet: true, wait: true, grace: 2 * time.Second},
		"-qg 2":                     {quiet: true, grace: 2 * time.Second},
		"-g=2":                      {grace: 2 * time.Second},
		"-grace 2":                  {grace: 2 * time.Second},
		"-g soon --grace=2":         {grace: 2 * time.Second},
		"-w --wait=OFF":             {grace: 1},
		"-k a,b --keep c":           {grace: 1, keep: []string{"a", "b", "c"}},
		"--drain":                   {grace: 1, drain: "some"},
		"--drain all":               {grace: 1, drain: "some"},
		"--drain=all":               {grace: 1, drain: "all"},
		"SAMPLE_WAIT=yes":           {grace: 1, wait: true},
		"SAMPLE_WAIT=yes -w=no":     {grace: 1},
		"SAMPLE_GRACE=":             {grace: 1},
		"SAMPLE_GRACE=soon -g 2":    {grace: 2 * time.Second},
		"SAMPLE_KEEP=a,b":           {grace: 1, keep: []string{"a", "b"}},
		"SAMPLE_KEEP=a,b --keep c":  {grace: 1, keep: []string{"c"}},
		"-q job --wait":             {grace: 1, quiet: true},
		"-q -- --wait":              {grace: 1, quiet: true},
		"-q - --wait":               {grace: 1, quiet: true},
		"--keep -x --keep=--wait=1": {grace: 1, keep: []string{"-x", "--wait=1"}},
	} {
		t.Run(line, func(t *testing.T) {
			var got sample
			result := got.command(true).parse(setVariables(t, line))
			if result.mistake != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v; want %+v", got, result.mistake, want)
			}
		})
	}
}

func TestMistakesAreNamedAndParsingGoesOn(t *testing.T) {
	for line, want := range map[string]string{
		"--garce 2":         "unknown option --garce; did you mean --grace?",
		"--garce=2":         "unknown option --garce; did you mean --grace?",
		"--frobnicate":      "unknown option --frobnicate",
		"-wz":               "unknown option -z",
		"--grace":           "--grace needs a value: --grace DURATION",
		"--grace=":          "--grace has an empty value",
		"-gsoon":            "--grace soon: write a duration such as 30, 90s, 1h30m or 2d",
		"--drain=x":         "--drain x: write all",
		"SAMPLE_WAIT=maybe": "SAMPLE_WAIT=maybe: write true or false",
	} {
		t.Run(line, func(t *testing.T) {
			var got sample
			result := got.command(true).parse(setVariables(t, line+" --quiet job"))
			if result.mistake == nil || result.mistake.Error() != want {
				t.Errorf("got %v, want %s", result.mistake, want)
			}
			if !got.quiet || !slices.Equal(result.args, []string{"job"}) {
				t.Errorf("the rest was lost: %+v, %q", got, result.args)
			}
		})
	}
}

func TestSubcommandTakesOptionsAfterItsArguments(t *testing.T) {
	var got sample
	result := got.command(false).parse(strings.Fields("1 -w 2 -h -- -q"))
	if !slices.Equal(result.args, []string{"1", "2", "-q"}) || !got.wait || got.quiet || !result.wantsHelp {
		t.Errorf("got %+v, %+v", got, result)
	}
}

// Whatever the words are, the job's come through whole, and the options mean
// the same as their long forms do.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"-wg6 job -w", "--grace 6 -- -job", "--drain job", "--garce 6 job", "-w=no --keep a,b -kc", "--- -", "-=", "-wé"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, before := range []string{"-wg6 --", "--drain job"} {
			var got sample
			words := slices.Concat(strings.Fields(before), strings.Fields(text))
			want := slices.Clone(words[1:])
			if want[0] == "--" {
				want = want[1:]
			}
			line := got.command(true).parse(words)
			if line.mistake != nil || line.wantsHelp || !slices.Equal(line.args, want) {
				t.Fatalf("%q gives %+v", words, line)
			}
		}

		job := []string{"job", "-w", "--", "--help"}
		words := slices.Concat(strings.Fields(text), []string{"--"}, job)
		var first, second sample
		line := first.command(true).parse(words)
		if line.mistake != nil {
			return
		}
		if len(line.args) < len(job) || !slices.Equal(line.args, words[len(words)-len(line.args):]) {
			t.Fatalf("%q gives the command %q", words, line.args)
		}
		var long []string
		for name, written := range line.written {
			long = append(long, "--"+name+"="+written)
		}
		again := second.command(true).parse(long)
		if again.mistake != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%q gives %+v, but %q gives %+v, %v", words, first, long, second, again.mistake)
		}
	})
}

func BenchmarkParseLaunch(b *testing.B) {
	for b.Loop() {
		commandNamed(subcommands(), "-m6G")
		launchCommand().parse([]string{"-m6G", "--wait", "python", "train.py"})
	}
}
