package jobs

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A document is what `gpurun jobs --json` prints. Fields may be added, but never changed.
type document struct {
	Schema int     `json:"schema"`
	Jobs   []entry `json:"jobs"`
}

type entry struct {
	ID         string            `json:"id"`
	Name       *string           `json:"name"`
	Sweep      *string           `json:"sweep"`
	State      job.State         `json:"state"`
	Attempts   int               `json:"attempts"`
	Parameters map[string]string `json:"parameters"`
	Why        *job.Why          `json:"why"`
	LastLine   *string           `json:"last_line"`
	ExitCode   *int              `json:"exit_code"`
	Seconds    *float64          `json:"duration_seconds"`
	Peak       *int64            `json:"peak_bytes"`
	GPUs       []history.GPU     `json:"gpus"`
	Notes      []monitor.Note    `json:"notes"`
	Command    []string          `json:"command"`
	Host       string            `json:"host"`
	Log        *string           `json:"log"`
	Queued     time.Time         `json:"queued"`
	Started    *time.Time        `json:"started"`
	Ended      *time.Time        `json:"ended"`
	Slurm      *history.Slurm    `json:"slurm"`
}

func (r row) entry() entry {
	e := entry{
		ID: r.ID, Name: r.Name, Sweep: text.OrNull(r.Sweep), State: r.State(), Attempts: r.AttemptCount(), Parameters: map[string]string{},
		Why: text.OrNull(r.Why()), LastLine: text.OrNull(r.line), ExitCode: r.exitCode(), Seconds: r.seconds(), Peak: r.peakBytes(),
		GPUs: append([]history.GPU{}, r.GPUs...), Notes: append([]monitor.Note{}, r.Notes...),
		Command: r.Command, Host: r.Host, Log: r.Log, Queued: r.QueuedAt(), Slurm: r.Slurm,
	}
	for _, p := range r.Parameters {
		e.Parameters[p.Name] = p.Value
	}
	if e.Attempts > 0 {
		e.Started = &r.Started
	}
	if !r.Live() {
		e.Ended = new(r.EndedAt())
	}
	return e
}

// JSON returns an entry for each job and each run.
func (l Listing) JSON(indent bool) ([]byte, error) {
	rows, err := l.known.rows(l.Jobs)
	if err != nil {
		return nil, err
	}
	return ui.JSON(document{Schema: 1, Jobs: lists.Map(rows, row.entry)}, indent), nil
}

// WriteCSV writes a line for each job and each run, with the JSON's names, and a column for
// each parameter. What is not known is empty.
func (l Listing) WriteCSV(w io.Writer) error {
	rows, err := l.known.rows(l.Jobs)
	if err != nil {
		return err
	}
	before := []string{"id", "name", "sweep"}
	after := []string{"state", "attempts", "gpus", "duration_seconds", "peak_bytes", "exit_code", "why", "notes", "last_line"}
	names := parameterNames(rows)
	headings := slices.Clone(names)
	for i, name := range names {
		if slices.Contains(slices.Concat(before, after), name) {
			headings[i] = "parameter " + name
		}
	}

	out := csv.NewWriter(w) // which keeps its first error
	write := func(cells []string) { _ = out.Write(lists.Map(cells, text.Cell)) }
	write(slices.Concat(before, headings, after))
	for _, r := range rows {
		cells := []string{r.ID, r.NameOrEmpty(), r.Sweep}
		cells = append(cells, lists.Map(names, r.parameter)...)
		write(append(cells,
			string(r.State()), strconv.Itoa(r.AttemptCount()), strings.Trim(gpuLabels(*r.Run), none), text.Number(r.seconds()),
			text.Number(r.peakBytes()), text.Number(r.exitCode()), string(r.Why()), strings.Join(r.noteKinds(), ","), r.line,
		))
	}
	out.Flush()
	return out.Error()
}
