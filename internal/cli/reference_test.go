package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// referenceSections returns the text about each subcommand, and under "gpurun" all the rest.
func referenceSections(t *testing.T) map[string]string {
	page, err := os.ReadFile("../../docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	heading := regexp.MustCompile(`^### gpurun (\w+)`)
	sections := map[string]string{}
	name := "gpurun"
	for line := range strings.Lines(string(page)) {
		if match := heading.FindStringSubmatch(line); match != nil {
			name = match[1]
		} else if strings.HasPrefix(line, "## ") {
			name = "gpurun"
		}
		sections[name] += line
	}
	return sections
}

// optionRows maps "-m, --min-free SIZE" to the rest of its row.
func optionRows(section string) map[string]string {
	rows := map[string]string{}
	for _, match := range regexp.MustCompile("(?m)^\\| `(-[^`]+)` \\|(.*)").FindAllStringSubmatch(section, -1) {
		rows[match[1]] = match[2]
	}
	delete(rows, "-h, --help")
	delete(rows, "--help-all")
	return rows
}

func allCommands() []*command { return append(subcommands(), launchCommand()) }

func TestReferenceHasEachCommandAndOption(t *testing.T) {
	sections := referenceSections(t)
	for _, c := range allCommands() {
		if sections[c.Name] == "" {
			t.Errorf("there is no section on %s", c.fullName())
		}
		rows := optionRows(sections[c.Name])
		delete(sections, c.Name)
		for _, o := range c.options() {
			// A | would end the table's cell.
			key := strings.TrimSuffix(synopsis(o), "|all")
			row, ok := rows[key]
			delete(rows, key)
			if !ok {
				t.Errorf("%s has no row for %s", c.fullName(), key)
				continue
			}
			checkRow(t, o, row)
		}
		for key := range rows {
			t.Errorf("%s has no option %s", c.fullName(), key)
		}
	}
	for name := range sections {
		t.Errorf("there is no subcommand %s", name)
	}
}

func checkRow(t *testing.T, o *option, row string) {
	documented := ""
	if match := regexp.MustCompile(`Default: ([^.]*)\.`).FindStringSubmatch(row); match != nil {
		documented = strings.ReplaceAll(match[1], "`", "")
	}
	if documented != o.GetDefaultText() {
		t.Errorf("--%s has the default %q, but the reference says %q", o.Name, o.GetDefaultText(), documented)
	}
	for _, word := range valueOf(o).choices {
		if !strings.Contains(row, "`"+word+"`") {
			t.Errorf("the row of --%s lacks its choice %s", o.Name, word)
		}
	}
}

// The reference gives one rule for the variables, and lists its exceptions.
func TestReferenceHasTheVariables(t *testing.T) {
	sections := referenceSections(t)
	page := sections["gpurun"]
	_, exceptions, _ := strings.Cut(page, "Each option above but ")
	exceptions, _, _ = strings.Cut(exceptions, " takes its default")
	for _, c := range allCommands() {
		section := sections[c.Name]
		for _, o := range c.options() {
			variable := "GPURUN_" + strings.ToUpper(strings.ReplaceAll(o.Name, "-", "_"))
			documented := strings.Contains(section, "`"+variable+"`")
			if c.wraps {
				documented = !strings.Contains(exceptions, "`--"+o.Name+"`")
			}
			var want []string
			if documented {
				want = env(variable)
			}
			if !slices.Equal(o.EnvVars, want) {
				t.Errorf("%s --%s reads %q, but the reference says %q", c.fullName(), o.Name, o.EnvVars, want)
			}
		}
	}
}
