package cli

import (
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/options"
)

//go:embed completions
var completions embed.FS

var shells = []string{"bash", "zsh", "fish"}

// completionCommand is a function because its work refers to all subcommands.
func completionCommand() subcommand {
	return subcommand{
		name: "completion", usage: "bash|zsh|fish", summary: "print a shell's completion script",
		about: `Print a script that completes gpurun's options, and then the wrapped command.

Examples:
  source <(gpurun completion bash)
  gpurun completion fish > ~/.config/fish/completions/gpurun.fish
`,
		run: runCompletion,
	}
}

func runCompletion(v *options.Values) (exit, error) {
	if len(v.Args) != 1 || !slices.Contains(shells, v.Args[0]) {
		v.Fail(errors.New("name a shell: bash, zsh or fish"))
	}
	if v.Err() != nil {
		return 0, usageError(v.Err(), "gpurun completion")
	}
	script, err := completions.ReadFile("completions/gpurun." + v.Args[0])
	if err != nil {
		return 0, err
	}
	var names, cases []string
	for _, s := range subcommands() {
		names = append(names, s.name)
		words := append(spellings(s.options, false), map[string][]string{"slurm": {"prolog", "epilog"}, "completion": shells}[s.name]...)
		cases = append(cases, caseOf(v.Args[0], s.name, append(words, "--help")))
	}
	var values []string
	for _, o := range slices.Concat(launchOptions(), slurmCommand.options) {
		if len(o.Choices) > 0 {
			values = append(values, caseOf(v.Args[0], "--"+o.Name, o.Choices))
		}
	}
	_, err = fmt.Print(strings.NewReplacer(
		"@OPTIONS@", strings.Join(append(spellings(launchOptions(), false), "--help"), " "),
		"@VALUED@", strings.Join(spellings(launchOptions(), true), " "),
		"@SUBCOMMANDS@", strings.Join(names, " "),
		"@CASES@", strings.Join(slices.Concat(cases, values), "\n\t"),
	).Replace(string(script)))
	return exitOK, err
}

// spellings lists a table's long options, or every spelling of those that take
// a value.
func spellings(table options.Table, valued bool) (words []string) {
	for _, o := range table {
		if !valued || o.Value != "" {
			words = append(words, "--"+o.Name)
		}
		if valued && o.Value != "" && o.Short != "" {
			words = append(words, "-"+o.Short)
		}
	}
	return words
}

func caseOf(shell, word string, followers []string) string {
	if shell == "fish" {
		return fmt.Sprintf("case '%s'; printf '%%s\\n' %s", word, strings.Join(followers, " "))
	}
	return fmt.Sprintf("%s) words_after='%s' ;;", word, strings.Join(followers, " "))
}
