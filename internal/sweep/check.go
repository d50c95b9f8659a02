package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
)

// Commands returns a filled command for each program that a sweep runs. That is one,
// unless the program is a parameter.
func Commands(template []string, table job.Table) (commands [][]string) {
	if table.Row(1).Fill(template[0]) == template[0] {
		return [][]string{table.Row(1).FillAll(template)}
	}
	seen := map[string]bool{}
	for n := 1; n <= table.Len(); n++ {
		row := table.Row(n)
		if program := row.Fill(template[0]); !seen[program] {
			seen[program] = true
			commands = append(commands, row.FillAll(template))
		}
	}
	return commands
}

// CheckScripts refuses a parameter in a word that is code, where a value would not stay text.
func CheckScripts(template []string, table job.Table) error {
	for _, command := range Commands(template, table) {
		for _, s := range scriptsIn(command) {
			for _, name := range table.Names() {
				if strings.Contains(template[s.at], job.Placeholder(name)) {
					return s.refuse(name)
				}
			}
		}
	}
	return nil
}

func (s script) refuse(name string) error {
	return report.Failure{
		Err:    fmt.Errorf("%s is inside the script of %s, where a value could run as code", job.Placeholder(name), s.program),
		Hint:   "write " + strings.Replace(s.reads, "NAME", job.Variable(name), 1) + " there, with the script in single quotes",
		Status: report.OwnError,
	}
}

// CheckSpelling refuses {lr} beside a parameter LR, since every run would get the braces.
func CheckSpelling(words []string, table job.Table) error {
	all := strings.Join(words, " ")
	for _, name := range table.Names() {
		placeholder := job.Placeholder(name)
		// A script may have a ${LR} of its own.
		inAnyCase := strings.Contains(strings.ReplaceAll(strings.ToLower(all), "${", ""), strings.ToLower(placeholder))
		if inAnyCase && !strings.Contains(all, placeholder) && !strings.Contains(strings.ToUpper(all), job.Variable(name)) {
			return fmt.Errorf("the parameter %s is in other capitals in the command; write %s", name, placeholder)
		}
	}
	return nil
}

// Unused returns a warning for each parameter that no word mentions.
func Unused(words []string, table job.Table) (warnings []string) {
	for _, name := range table.Names() {
		placeholder, variable := job.Placeholder(name), job.Variable(name)
		mentions := func(word string) bool {
			return strings.Contains(word, placeholder) || strings.Contains(strings.ToUpper(word), variable)
		}
		if !slices.ContainsFunc(words, mentions) {
			warnings = append(warnings, fmt.Sprintf("the parameter %s is used nowhere: write %s in the command, unless the program reads %s", name, placeholder, variable))
		}
	}
	return warnings
}
