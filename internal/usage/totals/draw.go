package totals

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// caveat goes with every view, since a card that shows as free may have been full.
const caveat = "Programs started without gpurun are not counted."

const (
	maxHeading   = 20
	maxBar       = 40
	momentLayout = "2006-01-02 15:04"
)

// A namedRow is a user, a GPU or a day, as the table calls it.
type namedRow struct {
	name string
	Figures
}

// Draw returns the table as lines of text, with a bar for each row's GPU time.
func (t Table) Draw(screen ui.Screen) string {
	var rows []namedRow
	for i, name := range t.headings() {
		rows = append(rows, namedRow{name, t.Rows[i].Figures})
	}
	columns := t.columns()
	legend := "UNUSED is GiB-hours reserved and not used."
	if slices.ContainsFunc(t.Rows, func(r Row) bool { return r.BorrowedSeconds > 0 }) {
		legend += " + is borrowed time."
		columns = append(columns, figure("RESTARTS", func(r namedRow) string { return strconv.Itoa(r.Restarts) }))
	}
	picture := ui.Table[namedRow]{Columns: columns, Gap: 2}.Draw(screen, rows) + "\n"
	picture += screen.Line(ui.Faint, describePeriod(t.From, t.To)+".") + screen.Line(ui.Faint, legend) + screen.Line(ui.Faint, caveat)
	if slices.ContainsFunc(t.Rows, func(r Row) bool { return r.Unmeasured > 0 }) {
		picture += screen.Line(ui.Faint, "Some jobs have no known peak, so GiB-h and UNUSED may be too low.")
	}
	return picture
}

func (t Table) columns() []ui.Column[namedRow] {
	longest := 0.0
	for _, row := range t.Rows {
		longest = max(longest, row.GPUSeconds)
	}
	return []ui.Column[namedRow]{
		{Heading: strings.ToUpper(string(t.By)), Cell: func(r namedRow) string { return r.name }, Most: maxHeading},
		figure("JOBS", func(r namedRow) string { return strconv.Itoa(r.Jobs) }),
		figure("GPU-h", func(r namedRow) string { return hours(&r.GPUSeconds) }),
		{Fill: func(r namedRow, width int) []ui.Span { return bar(r.Figures, longest, width) }, Most: maxBar},
		figure("GiB-h", func(r namedRow) string { return hours(r.GiBSeconds) }),
		figure("UNUSED", func(r namedRow) string { return hours(r.Unused) }),
		figure("BUSY", func(r namedRow) string { return percent(r.Utilization) }),
		figure("WAITED", func(r namedRow) string { return lasting(r.WaitedSeconds) }),
	}
}

func figure(heading string, cell func(namedRow) string) ui.Column[namedRow] {
	return ui.Column[namedRow]{Heading: heading, Cell: cell, Right: true}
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

// bar shows any use at all with at least one cell.
func bar(f Figures, longest float64, width int) []ui.Span {
	all, borrowed := 0, 0
	if f.GPUSeconds > 0 {
		all = max(1, int(math.Round(f.GPUSeconds/longest*float64(width))))
		borrowed = int(math.Round(f.BorrowedSeconds / f.GPUSeconds * float64(all)))
	}
	return []ui.Span{{Text: strings.Repeat("#", all-borrowed), Style: ui.Blue}, {Text: strings.Repeat("+", borrowed), Style: ui.Yellow}}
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
