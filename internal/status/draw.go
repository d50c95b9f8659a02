package status

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	barWidth = 20
	// maxRows keeps each table to a glance. JSON has every row.
	maxRows = 24
)

// A Screen is where a status is drawn.
type Screen struct {
	Width  int
	Colour bool
	User   int // whose rows stand out
}

// A style is an ANSI rendition.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	blue   style = "34"
)

func (s style) and(other style) style {
	if s == plain {
		return other
	}
	return s + ";" + other
}

type canvas struct {
	Screen
	strings.Builder
}

func (c *canvas) paint(s style, t string) string {
	if !c.Colour || s == plain || t == "" {
		return t
	}
	return "\x1b[" + string(s) + "m" + t + "\x1b[0m"
}

// line draws untrusted text, cut to the screen.
func (c *canvas) line(s style, t string) {
	c.WriteString(c.paint(s, text.Cut(strings.TrimRight(t, " "), c.Width)) + "\n")
}

// Draw returns the status as lines of text.
func (s Status) Draw(screen Screen) string {
	c := &canvas{Screen: screen}
	c.line(faint, fmt.Sprintf("%-4s %-19s %-22s %15s %10s %5s", "GPU", "NAME", "# used  = reserved", "USED/TOTAL", "AVAILABLE", "BUSY"))
	for _, g := range s.GPUs {
		c.gpu(g)
	}
	if len(s.holders) > 0 {
		c.WriteString("\n")
		c.holders(s.holders)
	}
	c.jobs("JOB", "HAS", 22, s.Jobs, func(j Job) string { return j.claim(s.GPUs) })
	c.jobs("QUEUED", "WAITS FOR", 26, s.Queue, func(j Job) string { return j.Wants })
	if advice := s.advice(screen.User); len(advice) > 0 {
		c.WriteString("\n")
		for _, line := range advice {
			c.line(yellow, line)
		}
	}
	return c.String()
}

func (c *canvas) gpu(g GPU) {
	head := text.Pad(g.Label, 4) + " " + text.Pad(g.source.Model(), 19) + " "
	if g.Total == nil || g.Problem != nil {
		c.line(red, head+cmp.Or(string(g.source.Fault), "does not report its memory"))
		return
	}
	cells := func(bytes int64) int { return int((bytes*barWidth + *g.Total/2) / *g.Total) }
	used := cells(*g.Total - *g.Free)
	reserved := cells(*g.Total-*g.Available) - used
	bar := c.paint(blue, strings.Repeat("#", used)) + c.paint(yellow, strings.Repeat("=", reserved)) +
		c.paint(faint, strings.Repeat(".", barWidth-used-reserved))
	available, tone := text.Bytes(*g.Available), green
	if g.Exclusive {
		available = "exclusive"
	}
	if *g.Available < text.GiB {
		tone = red
	}
	busy := "-"
	if g.Utilization != nil {
		busy = fmt.Sprintf("%d%%", *g.Utilization)
	}
	use := fmt.Sprintf("%.1f/%.1f GiB", float64(*g.Used)/float64(text.GiB), float64(*g.Total)/float64(text.GiB))
	fmt.Fprintf(c, "%s[%s] %15s %s %5s\n", head, bar, use, c.paint(tone, fmt.Sprintf("%10s", available)), busy)
}

func (c *canvas) mark(uid int) (string, style) {
	if uid == c.User {
		return "*", bold
	}
	return " ", plain
}

func troubled(h cleanup.Holder) bool { return h.State != cleanup.Running }

// DrawHolders returns a table with every one of the processes.
func DrawHolders(screen Screen, holders []cleanup.Holder) string {
	c := &canvas{Screen: screen}
	c.holderRows(holders)
	return c.String()
}

// holders draws at most maxRows. What gets cut is small, healthy, and someone else's.
func (c *canvas) holders(all []cleanup.Holder) {
	shown := slices.Clone(all)
	slices.SortStableFunc(shown, func(a, b cleanup.Holder) int { return cmp.Compare(c.interest(b), c.interest(a)) })
	shown = shown[:min(len(shown), maxRows)]
	slices.SortStableFunc(shown, func(a, b cleanup.Holder) int {
		return cmp.Or(cmp.Compare(firstCard(a), firstCard(b)), cmp.Compare(b.Bytes(), a.Bytes()))
	})
	c.holderRows(shown)
	c.more(len(all) - len(shown))
}

func (c *canvas) interest(h cleanup.Holder) (score int) {
	if troubled(h) {
		score += 2
	}
	if h.User == c.User {
		score++
	}
	return score
}

// firstCard puts a holder that is on no GPU last.
func firstCard(h cleanup.Holder) int {
	if len(h.Uses) == 0 {
		return math.MaxInt
	}
	return h.Uses[0].GPU.Index
}

func (c *canvas) holderRows(holders []cleanup.Holder) {
	const row = "%s %s %7s %s %6s %9s %-8s %s"
	width := len("GPU")
	for _, h := range holders {
		width = min(max(width, len(cards(h))), 15)
	}
	c.line(faint, fmt.Sprintf(row, " ", text.Pad("GPU", width), "PID", text.Pad("USER", 10), "AGE", "MEMORY", "STATE", "COMMAND"))
	for _, h := range holders {
		user, age, size := "?", "-", "-"
		if h.User != placement.Unknown {
			user = users.Name(h.User)
		}
		if h.ID.Start != 0 {
			age = text.Duration(h.ID.Age().Truncate(time.Second))
		}
		if h.Bytes() > 0 {
			size = text.Bytes(h.Bytes())
		}
		mark, tone := c.mark(h.User)
		if troubled(h) {
			tone = tone.and(red)
		}
		c.line(tone, fmt.Sprintf(row, mark, text.Pad(cards(h), width), strconv.Itoa(h.ID.PID), text.Pad(user, 10), age, size, h.State, CommandLine(h.Command)))
	}
}

func cards(h cleanup.Holder) string {
	labels := make([]string, len(h.Uses))
	for i, use := range h.Uses {
		labels[i] = use.GPU.Label()
	}
	return cmp.Or(strings.Join(labels, ","), "-")
}

func (c *canvas) more(n int) {
	if n > 0 {
		c.line(faint, fmt.Sprintf("  and %d more; --json lists them all", n))
	}
}

func (c *canvas) jobs(title, heading string, width int, jobs []Job, claim func(Job) string) {
	if len(jobs) == 0 {
		return
	}
	const row = "%s %s %s %6s %s %s"
	c.WriteString("\n")
	c.line(faint, fmt.Sprintf(row, " ", text.Pad(title, 8), text.Pad("USER", 10), "AGE", text.Pad(heading, width), "COMMAND"))
	shown := jobs[:min(len(jobs), maxRows)]
	for _, j := range shown {
		mark, tone := c.mark(j.uid)
		command := ""
		if j.Command != nil {
			command = *j.Command
		}
		if j.Suspended {
			command = "(suspended) " + command
		}
		age := text.Duration(time.Since(j.Since).Truncate(time.Second))
		c.line(tone, fmt.Sprintf(row, mark, text.Pad(j.ID, 8), text.Pad(j.User, 10), age, text.Pad(claim(j), width), command))
	}
	c.more(len(jobs) - len(shown))
}

func (j Job) claim(gpus []GPU) string {
	var held []placement.GPU
	for _, g := range gpus {
		if slices.Contains(j.UUIDs, g.UUID) {
			held = append(held, g.source)
		}
	}
	switch {
	case len(held) == 0:
		return "a GPU not visible here"
	case j.Exclusive:
		return placement.Describe(held...) + ", exclusive"
	case *j.Reserved > 0:
		return placement.Describe(held...) + ", " + text.Bytes(*j.Reserved)
	}
	return placement.Describe(held...)
}
