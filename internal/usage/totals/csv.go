package totals

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"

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
		return []string{text.Cell(r.Name), strconv.Itoa(r.UID)}
	case r.GPU != nil:
		return []string{text.Cell(r.Label), text.Cell(r.UUID), text.Cell(r.Host)}
	}
	return []string{r.Day}
}

func (f Figures) figureCells() []string {
	return []string{
		strconv.Itoa(f.Jobs), text.Number(&f.GPUSeconds), text.Number(f.GiBSeconds), text.Number(&f.WaitedSeconds),
		text.Number(&f.Reserved), text.Number(f.Unused), text.Number(f.Utilization),
		strconv.Itoa(f.Unmeasured), text.Number(&f.BorrowedSeconds), strconv.Itoa(f.Restarts),
	}
}
