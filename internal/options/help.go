package options

import (
	"fmt"
	"strings"
)

// Help lays the table out in 80 columns.
func (t Table) Help() string {
	const indent, width = 28, 80
	var b strings.Builder
	for _, o := range t {
		line := "      --" + o.Name
		if o.Short != "" {
			line = "  -" + o.Short + ", --" + o.Name
		}
		if o.Bare != "" {
			line += "[=" + o.Value + "]"
		} else if o.Value != "" {
			line += " " + o.Value
		}
		help := o.Help
		if o.Default != "" {
			help += " (" + o.Default + ")"
		}
		for i, word := range strings.Fields(help) {
			if i == 0 && len(line) >= indent || len(line)+1+len(word) > width {
				b.WriteString(line + "\n")
				line = ""
			}
			line = fmt.Sprintf("%-*s %s", indent, line, word)
		}
		b.WriteString(line + "\n")
	}
	return b.String()
}
