package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// A Screen is where a status is drawn.
type Screen struct {
	Width int
	// Height, if not zero, is the most lines that may be drawn.
	Height int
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
	if other == plain {
		return s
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

// paragraph draws lines after a blank one, if there are any.
func (c *canvas) paragraph(s style, lines []string) {
	if len(lines) > 0 {
		c.WriteString("\n")
	}
	for _, line := range lines {
		c.line(s, line)
	}
}

// fit returns the fullest picture that the screen has room for. draw takes the most
// rows that a table may have, and says which it leaves out.
func (s Screen) fit(mostRows int, draw func(rows int) string) string {
	var lines []string
	for rows := mostRows; rows >= 0; rows-- {
		picture := draw(rows)
		if s.Height == 0 || strings.Count(picture, "\n") <= s.Height {
			return picture
		}
		lines = slices.Collect(strings.Lines(picture))
	}
	c := &canvas{Screen: s}
	kept := s.Height - 1
	c.WriteString(strings.Join(lines[:kept], ""))
	c.line(yellow, fmt.Sprintf("and %d more lines, left out for lack of room; try --brief or --mine", len(lines)-kept))
	return c.String()
}
