package jobs

import (
	"bufio"
	"bytes"
	"io"
	"slices"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ui"
)

// runsAtOnce keeps the memory small, however long the history.
const runsAtOnce = 500

// WriteJSON writes the document of `history --json`.
func (k Known) WriteJSON(to io.Writer, jobs job.List) error {
	w := bufio.NewWriter(to) // which keeps its first error
	_, _ = w.WriteString("{\n  \"schema\": 1,\n  \"runs\": [")
	before, last := "\n    ", ""
	for some := range slices.Chunk(jobs, runsAtOnce) {
		runs, err := k.Runs(some)
		if err != nil {
			return err
		}
		for _, run := range runs {
			_, _ = w.WriteString(before)
			_, _ = w.Write(bytes.ReplaceAll(bytes.TrimSpace(ui.JSON(run, true)), []byte("\n"), []byte("\n    ")))
			before, last = ",\n    ", "\n  "
		}
	}
	_, _ = w.WriteString(last + "]\n}\n")
	return w.Flush()
}
