package cli

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// The scripts are ours, since those of urfave/cli cannot go on to complete the
// wrapped command. Their words come from the table.
//
//go:embed completions
var completions embed.FS

func completionCommand() *command {
	return &command{
		Command: cli.Command{
			Name:      "completion",
			ArgsUsage: "bash|zsh|fish",
			Usage:     "print a shell's completion script",
			Description: `Print a script that completes gpurun's options, and then the wrapped command.

Examples:
  source <(gpurun completion bash)
  gpurun completion fish > ~/.config/fish/completions/gpurun.fish
`,
		},
		operands: []string{"bash", "zsh", "fish"},
		run:      runCompletion,
	}
}

func runCompletion(in *invocation) (exit, error) {
	if slices.Equal(in.args, []string{"jobs"}) {
		return printJobWords()
	}
	if len(in.args) != 1 || !slices.Contains(in.command.operands, in.args[0]) {
		return in.refuse(errors.New("name a shell: bash, zsh or fish"))
	}
	shell := in.args[0]
	script, err := completions.ReadFile("completions/gpurun." + shell)
	if err != nil {
		return 0, err
	}
	root := launchCommand()
	_, err = strings.NewReplacer(
		"@OPTIONS@", strings.Join(completedWords(root), " "),
		"@VALUED@", strings.Join(valuedOptions(root), " "),
		"@SUBCOMMANDS@", strings.Join(subcommandNames(), " "),
		"@TAKE_JOBS@", strings.Join(jobTakers(), " "),
		"@CASES@", strings.Join(completionCases(shell, root), "\n\t"),
	).WriteString(os.Stdout, string(script))
	return exitOK, err
}

// printJobWords is what the scripts call to complete a JOB.
func printJobWords() (exit, error) {
	for _, word := range jobs.Words() {
		fmt.Println(text.Safe(word))
	}
	return exitOK, nil
}

// jobTakers lists the subcommands and options that a JOB may follow.
func jobTakers() []string {
	words := []string{"--after"}
	for _, c := range subcommands() {
		if c.takesJobs {
			words = append(words, c.Name)
		}
	}
	return words
}

// completedWords lists a command's long options and its operands.
func completedWords(c *command) []string {
	words := lists.Map(c.options(), func(o *option) string { return "--" + o.Name })
	words = append(words, c.operands...)
	if c.wraps {
		words = append(words, "--help-all")
	}
	return append(words, "--help")
}

// valuedOptions lists every spelling of the options that take the next word.
func valuedOptions(c *command) []string {
	var words []string
	for _, o := range c.options() {
		if !valueOf(o).takesNextWord() {
			continue
		}
		words = append(words, "--"+o.Name)
		for _, letter := range o.Aliases {
			words = append(words, "-"+letter)
		}
	}
	return words
}

// completionCases says what may follow each subcommand, and each option that has choices.
func completionCases(shell string, root *command) []string {
	var cases []string
	options := root.options()
	for _, c := range subcommands() {
		cases = append(cases, caseOf(shell, c.Name, completedWords(c)))
		options = append(options, c.options()...)
	}
	for _, o := range options {
		if choices := valueOf(o).choices; len(choices) > 0 {
			cases = append(cases, caseOf(shell, "--"+o.Name, choices))
		}
	}
	return cases
}

func caseOf(shell, word string, followers []string) string {
	if shell == "fish" {
		return fmt.Sprintf("case '%s'; printf '%%s\\n' %s", word, strings.Join(followers, " "))
	}
	return fmt.Sprintf("%s) words_after='%s' ;;", word, strings.Join(followers, " "))
}
