package ui

import (
	"os"

	"golang.org/x/sys/unix"
)

// IsTerminal reports whether fd is a terminal.
func IsTerminal(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	return err == nil
}

// Size returns the size of the terminal on fd, or else 80 by 0.
func Size(fd int) (columns, rows int) {
	if size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil && size.Col > 0 {
		return int(size.Col), int(size.Row)
	}
	return 80, 0
}

// WantsColour reports whether output to fd should be coloured.
func WantsColour(fd int) bool {
	return IsTerminal(fd) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
