package totals

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
)

var (
	keyColumns = map[By][]string{ByUser: {"user", "uid"}, ByGPU: {"gpu", "uuid", "host"}, ByDay: {"day"}}

	figureColumns = []string{
		"jobs", "gpu_seconds", "gib_seconds", "waited_seconds", "reserved_gib_seconds", "unused_gib_seconds",
		"utilization_percent", "unmeasured_jobs", "borrowed_seconds", "restarts",
	}
)

// WriteCSV writes the rows with the JSON's names. What is not known is empty.
func (t Table) WriteCSV(w io.Writer) error {
	records := [][]string{slices.Concat(keyColumns[t.By], figureColumns)}
	for _, row := range t.Rows {
		records = append(records, slices.Concat(row.keyCells(), row.figureCells()))
	}
	return csv.NewWriter(w).WriteAll(records)
}

func (r Row) keyCells() []string {
	switch {
	case r.User != nil:
		return []string{textCell(r.Name), strconv.Itoa(r.UID)}
	case r.GPU != nil:
		return []string{textCell(r.Label), textCell(r.UUID), textCell(r.Host)}
	}
	return []string{r.Day}
}

func (f Figures) figureCells() []string {
	return []string{
		strconv.Itoa(f.Jobs), numberCell(&f.GPUSeconds), numberCell(f.GiBSeconds), numberCell(&f.WaitedSeconds),
		numberCell(&f.Reserved), numberCell(f.Unused), numberCell(f.Utilization),
		strconv.Itoa(f.Unmeasured), numberCell(&f.BorrowedSeconds), strconv.Itoa(f.Restarts),
	}
}

func numberCell(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(*x, 'f', -1, 64)
}

// textCell puts an apostrophe before what a spreadsheet would take for a formula, or
// for a time, as it would the MIG label 0:1. Where the list separator is a semicolon,
// what follows one begins a cell too.
func textCell(s string) string {
	s = strings.ReplaceAll(text.Safe(s), ";", `\x3b`)
	trimmed := strings.TrimSpace(s)
	isFormula := strings.IndexAny(trimmed, "=+-@") == 0
	isTime := strings.Contains(s, ":") && strings.Trim(s, "0123456789:") == ""
	if isFormula || isTime {
		return "'" + s
	}
	return s
}
