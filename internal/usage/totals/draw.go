package totals

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	maxHeading     = 20
	minBar, maxBar = 8, 40
	momentLayout   = "2006-01-02 15:04"
)

// A Screen is where totals are drawn.
type Screen struct {
	Width  int
	Colour bool
}

// A style is an ANSI rendition.
type style string

const (
	faint  style = "2"
	yellow style = "33"
	blue   style = "34"
)

func (s Screen) paint(st style, t string) string {
	if !s.Colour || t == "" {
		return t
	}
	return "\x1b[" + string(st) + "m" + t + "\x1b[0m"
}

// A column is a title and what it shows of a row.
type column struct {
	title string
	cell  func(Figures) string
}

var (
	beforeBar = []column{
		{"JOBS", func(f Figures) string { return strconv.Itoa(f.Jobs) }},
		{"GPU-h", func(f Figures) string { return hours(&f.GPUSeconds) }},
	}
	afterBar = []column{
		{"GiB-h", func(f Figures) string { return hours(f.GiBSeconds) }},
		{"UNUSED", func(f Figures) string { return hours(f.Unused) }},
		{"BUSY", func(f Figures) string { return percent(f.Utilization) }},
		{"WAITED", func(f Figures) string { return lasting(f.WaitedSeconds) }},
	}
	restartsColumn = column{"RESTARTS", func(f Figures) string { return strconv.Itoa(f.Restarts) }}
)

// Draw returns the table as lines of text, with a bar for each row's GPU time.
func (t Table) Draw(screen Screen) string {
	anyBorrowed := slices.ContainsFunc(t.Rows, func(r Row) bool { return r.BorrowedSeconds > 0 })
	legend := "UNUSED is GiB-hours reserved and not used."
	after := afterBar
	if anyBorrowed {
		legend += " + is borrowed time."
		after = append(slices.Clone(after), restartsColumn)
	}
	headings := padded(append([]string{strings.ToUpper(string(t.By))}, t.headings()...))
	left, right := t.cells(beforeBar), t.cells(after)
	taken := text.Width(headings[0]) + len(left[0]) + len("  ") + len(right[0])
	barWidth := min(max(screen.Width-taken, minBar), maxBar)
	longest := 0.0
	for _, row := range t.Rows {
		longest = max(longest, row.GPUSeconds)
	}

	lines := []string{screen.paint(faint, headings[0]+left[0]+strings.Repeat(" ", 2+barWidth)+right[0])}
	for i, row := range t.Rows {
		lines = append(lines, headings[i+1]+left[i+1]+"  "+screen.bar(row.Figures, longest, barWidth)+right[i+1])
	}
	lines = append(lines, "", screen.paint(faint, describePeriod(t.From, t.To)+"."), screen.paint(faint, legend))
	if slices.ContainsFunc(t.Rows, func(r Row) bool { return r.Unmeasured > 0 }) {
		lines = append(lines, screen.paint(faint, "Some jobs have no known peak, so GiB-h and UNUSED may be too low."))
	}
	return strings.Join(lines, "\n") + "\n"
}

func describePeriod(from, to time.Time) string {
	return "From " + from.Format(momentLayout) + " to " + to.Format(momentLayout)
}

func (t Table) headings() (names []string) {
	var gpus []GPU
	for _, row := range t.Rows {
		switch t.By {
		case ByUser:
			names = append(names, row.Name)
		case ByGPU:
			gpus = append(gpus, *row.GPU)
		case ByDay:
			names = append(names, row.Day)
		}
	}
	return append(names, headings(gpus)...)
}

// padded makes untrusted names safe, and of one width.
func padded(names []string) []string {
	width := 0
	for _, name := range names {
		width = max(width, text.Width(text.Cut(name, maxHeading)))
	}
	cells := make([]string, len(names))
	for i, name := range names {
		cells[i] = text.Pad(name, width)
	}
	return cells
}

// cells returns some columns as text: the titles, and then each row.
func (t Table) cells(columns []column) []string {
	lines := make([]string, 1+len(t.Rows))
	for _, c := range columns {
		cells, width := []string{c.title}, len(c.title)
		for _, row := range t.Rows {
			cell := c.cell(row.Figures)
			cells, width = append(cells, cell), max(width, len(cell))
		}
		for i, cell := range cells {
			lines[i] += fmt.Sprintf("  %*s", width, cell)
		}
	}
	return lines
}

// bar shows any use at all with at least one cell.
func (s Screen) bar(f Figures, longest float64, width int) string {
	all, borrowed := 0, 0
	if f.GPUSeconds > 0 {
		all = max(1, int(math.Round(f.GPUSeconds/longest*float64(width))))
		borrowed = int(math.Round(f.BorrowedSeconds / f.GPUSeconds * float64(all)))
	}
	return s.paint(blue, strings.Repeat("#", all-borrowed)) + s.paint(yellow, strings.Repeat("+", borrowed)) + strings.Repeat(" ", width-all)
}

func hours(seconds *float64) string {
	if seconds == nil {
		return "-"
	}
	h := *seconds / 3600
	switch {
	case h == 0 || h >= 100:
		return fmt.Sprintf("%.0f", h)
	case h >= 1:
		return fmt.Sprintf("%.1f", h)
	case h >= 0.01:
		return fmt.Sprintf("%.2f", h)
	}
	return "<0.01"
}

func percent(x *float64) string {
	if x == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", *x)
}

func lasting(seconds float64) string {
	// The waits of a year's sweeps can be more than a time.Duration holds.
	const day = 24 * 3600
	if seconds >= 100*day {
		return fmt.Sprintf("%.0fd", seconds/day)
	}
	return text.Duration(time.Duration(seconds * float64(time.Second)))
}
