package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	barWidth = 20
	// maxRows keeps each table to a glance. JSON has every row.
	maxRows = 24
)

// Draw returns the status as lines of text.
func (s Status) Draw(screen Screen) string {
	return screen.Fit(maxRows, lessToShow, func(rows int) string {
		c := &canvas{Screen: screen}
		c.line(ui.Faint, fmt.Sprintf("%-4s %-19s %-27s %10s %10s %5s", "GPU", "NAME", s.legend(), "USED/TOTAL", "AVAILABLE", "BUSY"))
		for _, g := range s.GPUs {
			c.gpu(g)
		}
		c.someLines(ui.Plain, s.cardNotes(), rows)
		c.holders(s.holders, rows)
		c.jobs(s, rows)
		c.queue(s, rows)
		c.paragraph(ui.Yellow, s.advice(screen.User))
		return c.String()
	})
}

func (s Status) legend() string {
	if slices.ContainsFunc(s.GPUs, func(g GPU) bool { return g.Lent }) {
		return "# used  = reserved  ~ lent"
	}
	return "# used  = reserved"
}

func (c *canvas) gpu(g GPU) {
	head := text.Pad(g.Label, 4) + " " + text.Pad(g.source.Model(), 19) + " "
	if !g.readable() {
		c.line(ui.Red, head+g.fault())
		return
	}
	available := c.Paint(g.availableStyle(), fmt.Sprintf("%10s", g.available()))
	fmt.Fprintf(c, "%s[%s] %15s %s %5s\n", head, c.bar(g), g.use(), available, g.busy())
}

func (g GPU) readable() bool { return g.Total != nil && g.Used != nil && g.Problem == nil }

func (g GPU) fault() string { return cmp.Or(text.OrEmpty(g.Problem), "does not report its memory") }

func (c *canvas) bar(g GPU) string {
	cells := func(bytes int64) int { return int((bytes*barWidth + *g.Total/2) / *g.Total) }
	kept := cells(*g.Total - *g.OnDemand)
	taken := max(kept, cells(*g.Total-*g.Available))
	used := min(kept, cells(*g.Total-*g.Free))
	return c.Paint(ui.Blue, strings.Repeat("#", used)) + c.Paint(ui.Yellow, strings.Repeat("=", kept-used)) +
		c.Paint(ui.Green, strings.Repeat("~", taken-kept)) + c.Paint(ui.Faint, strings.Repeat(".", barWidth-taken))
}

// Room is the memory that an ordinary job could have.
func (g GPU) Room() int64 { return valueOf(cmp.Or(g.OnDemand, g.Available)) }

func (g GPU) available() string {
	switch {
	case g.Available == nil:
		return "-"
	case g.Exclusive && g.Room() == 0:
		return "exclusive"
	}
	return text.Bytes(g.Room())
}

func (g GPU) availableStyle() ui.Style {
	if g.Room() < text.GiB {
		return ui.Red
	}
	return ui.Green
}

func (g GPU) use() string {
	return fmt.Sprintf("%.1f/%.1f GiB", float64(*g.Used)/float64(text.GiB), float64(*g.Total)/float64(text.GiB))
}

func (g GPU) busy() string {
	if g.Utilization == nil {
		return "-"
	}
	return fmt.Sprintf("%d%%", *g.Utilization)
}

// A Screen is where a status is drawn.
type Screen struct {
	ui.Screen
	User int // whose rows stand out
}

type canvas struct {
	Screen
	strings.Builder
}

// line draws untrusted text, cut to the screen.
func (c *canvas) line(s ui.Style, t string) { c.WriteString(c.Line(s, t)) }

// paragraph draws lines after a blank one, if there are any.
func (c *canvas) paragraph(s ui.Style, lines []string) {
	if len(lines) > 0 {
		c.WriteString("\n")
	}
	for _, line := range lines {
		c.line(s, line)
	}
}

// lessToShow is the hint for a screen that is too short.
const lessToShow = "try --brief or --mine"
