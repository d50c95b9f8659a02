package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// none stands for a figure that a job does not have.
const none = "-"

// A column is one fact about each job.
type column struct {
	heading string
	cell    func(Job) string
	// numeric cells are set flush right.
	numeric bool
	// narrow is the most that it gets on a terminal, where -1 leaves it out.
	narrow int
}

// A column whose cells are all empty is left out.
var columns = []column{
	{heading: "STARTED", cell: func(j Job) string { return j.Started.Local().Format("Jan 02 15:04") }},
	{heading: "ID", cell: func(j Job) string { return j.ID }},
	{heading: "NAME", cell: Job.NameOrEmpty, narrow: 20},
	{heading: "WHY", cell: why, narrow: 20},
	{heading: "WAIT", cell: waited, numeric: true},
	{heading: "GPU", cell: gpuLabels, narrow: 7},
	{heading: "TIME", cell: func(j Job) string { return duration(j.Seconds) }, numeric: true},
	{heading: "PEAK", cell: peak, numeric: true},
	{heading: "EXIT", cell: func(j Job) string { return strconv.Itoa(j.ExitCode) }, numeric: true},
	{heading: "MEMORY", cell: func(j Job) string { return cmp.Or(orEmpty(j.Memory), none) }},
	{heading: "LOG", cell: func(j Job) string { return orEmpty(j.Log) }, narrow: -1},
	{heading: "COMMAND", cell: func(j Job) string { return strings.Join(j.Command, " ") }},
}

// Table lays ended jobs out, a line each, for a terminal of that width. A width of 0
// cuts nothing short.
func (l List) Table(width int) string {
	if len(l) == 0 {
		return ""
	}
	lines := make([]string, 1+len(l))
	for _, c := range columns {
		cells := c.cells(l, width > 0)
		for i, cell := range cells {
			lines[i] += cell + " "
		}
	}
	var table strings.Builder
	for _, line := range lines {
		line = strings.TrimRight(line, " ")
		if width > 0 {
			line = text.Cut(line, width)
		}
		table.WriteString(line + "\n")
	}
	return table.String()
}

// cells returns the heading and each job's cell, all of one width.
func (c column) cells(l List, narrow bool) []string {
	hasContent := slices.ContainsFunc(l, func(j Job) bool { return c.cell(j) != "" })
	leftOut := narrow && c.narrow < 0
	if leftOut || !hasContent {
		return nil
	}
	cells := []string{c.heading}
	width := len(c.heading)
	for _, j := range l {
		cell := text.Safe(cmp.Or(c.cell(j), none))
		if narrow && c.narrow > 0 {
			cell = text.Cut(cell, c.narrow)
		}
		cells = append(cells, cell)
		width = max(width, text.Width(cell))
	}
	for i, cell := range cells {
		padding := strings.Repeat(" ", width-text.Width(cell))
		if c.numeric {
			cells[i] = padding + cell
		} else {
			cells[i] = cell + padding
		}
	}
	return cells
}

// why is what ended the job, unless it did so itself, its restarts, and the kinds of its notes.
func why(j Job) string {
	var words []string
	switch {
	case j.Cancelled:
		words = append(words, "cancelled")
	case j.EndedBy != nil && *j.EndedBy != report.Itself:
		words = append(words, string(*j.EndedBy))
	case j.Signal != nil:
		words = append(words, *j.Signal)
	}
	if j.Restarts > 0 {
		words = append(words, fmt.Sprint("restarts:", j.Restarts))
	}
	for _, n := range j.Notes {
		words = append(words, string(n.Kind))
	}
	return strings.Join(words, ",")
}

// waited leaves out the moment that any launch takes.
func waited(j Job) string {
	wait := waitOf(j)
	if wait < time.Second {
		return ""
	}
	return text.Duration(wait)
}

// waitOf counts a job that has not started as waiting until its end, or until now.
func waitOf(j Job) time.Duration {
	switch {
	case j.Waited != nil:
		return time.Duration(*j.Waited * float64(time.Second))
	case j.Live():
		return time.Since(j.QueuedAt())
	case j.Queued == nil || orEmpty(j.EndedBy) == string(history.Lost):
		return 0
	}
	return j.EndedAt().Sub(j.QueuedAt())
}

func gpuLabels(j Job) string {
	var labels []string
	for _, g := range j.GPUs {
		labels = append(labels, g.Label)
	}
	return cmp.Or(strings.Join(labels, ","), none)
}

func duration(seconds *float64) string {
	if seconds == nil {
		return none
	}
	return text.Duration(time.Duration(*seconds * float64(time.Second)))
}

func peak(j Job) string {
	bytes, known := history.Peak(j.GPUs)
	if !known {
		return none
	}
	return text.Bytes(bytes)
}

func orEmpty[T ~string](s *T) string {
	if s == nil {
		return ""
	}
	return string(*s)
}
