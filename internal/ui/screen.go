package ui

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// A Screen is where lines are drawn.
type Screen struct {
	// Width, if not zero, is where a line is cut.
	Width int
	// Height, if not zero, is the most lines that may be drawn.
	Height int
	Colour bool
}

// Stdout returns the screen of standard output, which is taken to have at least 80 columns.
func Stdout() Screen {
	columns, _ := terminalSize(unix.Stdout)
	return Screen{Width: max(columns, 80), Colour: wantsColour(unix.Stdout)}
}

// WholeScreen is Stdout for a picture that must not scroll.
func WholeScreen() Screen {
	s := Stdout()
	columns, rows := terminalSize(unix.Stdout)
	if rows > 0 {
		// The cursor takes the last row, and lines wrap on a narrow terminal.
		rowsPerLine := (s.Width + columns - 1) / columns
		s.Height = max(1, (rows-1)/rowsPerLine)
	}
	return s
}

// Frame draws over the last picture on a terminal, which does not flicker as
// clearing it would.
func Frame(picture string) string {
	if !IsTerminal(unix.Stdout) {
		return picture + "\n"
	}
	// Erasing after a full line would take its last character.
	return "\x1b[H\x1b[K" + strings.ReplaceAll(picture, "\n", "\n\x1b[K") + "\x1b[J"
}

// Fit returns the fullest picture that the screen has room for. draw takes the most
// rows that a table may have, and says which it leaves out. If even none is too many,
// the picture is cut off with the hint.
func (s Screen) Fit(mostRows int, hint string, draw func(rows int) string) string {
	var lines []string
	for rows := mostRows; rows >= 0; rows-- {
		picture := draw(rows)
		if s.Height == 0 || strings.Count(picture, "\n") <= s.Height {
			return picture
		}
		lines = slices.Collect(strings.Lines(picture))
	}
	kept := s.Height - 1
	return strings.Join(lines[:kept], "") + s.Line(Yellow, fmt.Sprintf("and %d more lines, left out for lack of room; %s", len(lines)-kept, hint))
}

// A Style is an ANSI rendition.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Blue   Style = "34"
)

// And returns both styles at once.
func (s Style) And(other Style) Style {
	if s == Plain || other == Plain {
		return s + other
	}
	return s + ";" + other
}

// Paint styles text that is already safe.
func (s Screen) Paint(style Style, t string) string {
	if !s.Colour || style == Plain || t == "" {
		return t
	}
	return "\x1b[" + string(style) + "m" + t + "\x1b[0m"
}

// Line returns untrusted text as one safe line, cut to the screen.
func (s Screen) Line(style Style, t string) string {
	return s.Paint(style, cut(strings.TrimRight(t, " "), s.Width)) + "\n"
}

// cut makes t safe, and shortens it unless the width is zero.
func cut(t string, width int) string {
	if width == 0 {
		return text.Safe(t)
	}
	return text.Cut(t, width)
}

// IsTerminal reports whether fd is a terminal.
func IsTerminal(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	return err == nil
}

// terminalSize returns the size of the terminal on fd, or else 80 by 0.
func terminalSize(fd int) (columns, rows int) {
	if size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil && size.Col > 0 {
		return int(size.Col), int(size.Row)
	}
	return 80, 0
}

// wantsColour reports whether output to fd should be coloured.
func wantsColour(fd int) bool {
	return IsTerminal(fd) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
