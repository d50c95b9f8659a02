package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	barWidth = 20
	// maxRows keeps each table to a glance. JSON has every row.
	maxRows = 24
)

// Draw returns the status as lines of text.
func (s Status) Draw(screen Screen) string {
	return screen.fit(maxRows, func(rows int) string {
		c := &canvas{Screen: screen}
		c.line(faint, fmt.Sprintf("%-4s %-19s %-27s %10s %10s %5s", "GPU", "NAME", s.legend(), "USED/TOTAL", "AVAILABLE", "BUSY"))
		for _, g := range s.GPUs {
			c.gpu(g)
		}
		c.someLines(plain, s.cardNotes(), rows)
		c.holders(s.holders, rows)
		c.jobs(s, rows)
		c.queue(s, rows)
		c.paragraph(yellow, s.advice(screen.User))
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
		c.line(red, head+g.fault())
		return
	}
	fmt.Fprintf(c, "%s[%s] %15s %s %5s\n", head, c.bar(g), g.use(), c.available(g, 10), g.busy())
}

func (g GPU) readable() bool { return g.Total != nil && g.Problem == nil }

func (g GPU) fault() string { return cmp.Or(string(g.source.Fault), "does not report its memory") }

func (c *canvas) bar(g GPU) string {
	cells := func(bytes int64) int { return int((bytes*barWidth + *g.Total/2) / *g.Total) }
	kept := cells(*g.Total - *g.OnDemand)
	taken := max(kept, cells(*g.Total-*g.Available))
	used := min(kept, cells(*g.Total-*g.Free))
	return c.paint(blue, strings.Repeat("#", used)) + c.paint(yellow, strings.Repeat("=", kept-used)) +
		c.paint(green, strings.Repeat("~", taken-kept)) + c.paint(faint, strings.Repeat(".", barWidth-taken))
}

// available is what an ordinary job could have.
func (c *canvas) available(g GPU, width int) string {
	amount, tone := text.Bytes(*g.OnDemand), green
	if g.Exclusive && *g.OnDemand == 0 {
		amount = "exclusive"
	}
	if *g.OnDemand < text.GiB {
		tone = red
	}
	return c.paint(tone, fmt.Sprintf("%*s", width, amount))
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
