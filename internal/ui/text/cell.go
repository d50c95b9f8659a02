package text

import "strings"

// Cell returns s for a CSV file. It puts an apostrophe before what a spreadsheet would take
// for a formula, or for a time, as it would the MIG label 0:1. Where the list separator is
// a semicolon, what follows one begins a cell too.
func Cell(s string) string {
	s = strings.ReplaceAll(Safe(s), ";", `\x3b`)
	trimmed := strings.TrimSpace(s)
	isFormula := strings.IndexAny(trimmed, "=+-@") == 0
	isTime := strings.Contains(s, ":") && strings.Trim(s, "0123456789:") == ""
	if isFormula || isTime {
		return "'" + s
	}
	return s
}
