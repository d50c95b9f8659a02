package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestTheOverviewFitsAScreenHoweverGpurunGrows(t *testing.T) {
	root, commands := launchCommand(), subcommands()
	for i := range 50 {
		root.addOptions(theJob, []*option{{Name: fmt.Sprint("new-", i), Value: toggle(new(bool))}})
	}
	for _, s := range commonOptions() {
		root.addOptions(theJob, []*option{{Name: s.option, Value: toggle(new(bool))}})
	}
	for _, name := range append(commonSubcommands(), "new", "newer") {
		if commandNamed(commands, name) == nil {
			commands = append(commands, &command{Command: cli.Command{Name: name}})
		}
	}
	help := overview(root, commands)
	if lines := strings.Count(help, "\n"); lines > 40 {
		t.Errorf("the overview has %d lines:\n%s", lines, help)
	}
	_, listed, _ := strings.Cut(strings.ReplaceAll(help, ",", ""), "Subcommands:")
	for _, c := range commands {
		if !slices.Contains(strings.Fields(listed), c.Name) {
			t.Errorf("the overview lacks %s", c.Name)
		}
	}
}

func TestAllHelpHasEachOptionWithin80Columns(t *testing.T) {
	for _, c := range allCommands() {
		for _, o := range c.options() {
			if !strings.Contains(c.fullHelp(), synopsis(o)) {
				t.Errorf("the help of %s lacks --%s", c.fullName(), o.Name)
			}
		}
		for line := range strings.Lines(c.help() + c.fullHelp()) {
			if len(line) > helpWidth+len("\n") {
				t.Errorf("the help of %s is too wide: %s", c.fullName(), line)
			}
		}
	}
}
