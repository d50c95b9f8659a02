// Package text parses and prints sizes and durations, and makes other people's
// text safe to show.
package text

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Safe spells out what a terminal would act on: control characters, changes of
// writing direction and invalid UTF-8.
func Safe(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}

// Width returns the number of terminal columns that s takes.
func Width(s string) int { return uniseg.StringWidth(s) }

// Cut makes s safe, and shortens it to at most width columns.
func Cut(s string, width int) string {
	const maxBytes = 4096 // combining marks have no width
	s = Safe(s[:min(len(s), maxBytes)])
	if Width(s) <= width {
		return s
	}
	var b strings.Builder
	for clusters, used := uniseg.NewGraphemes(s), len("..."); clusters.Next(); {
		if used += clusters.Width(); used > width {
			break
		}
		b.WriteString(clusters.Str())
	}
	return b.String() + "..."[:max(0, min(3, width))]
}

// Pad is Cut, filled with blanks to exactly width columns.
func Pad(s string, width int) string {
	s = Cut(s, width)
	return s + strings.Repeat(" ", max(0, width-Width(s)))
}

// Count returns "1 process" or "4 processes".
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

// List joins the first few items, and counts the rest.
func List(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}

// Tally lists names with their repeats counted: "python x4, sh".
func Tally(names []string) string {
	count := map[string]int{}
	var order []string
	for _, name := range names {
		if count[name]++; count[name] == 1 {
			order = append(order, name)
		}
	}
	for i, name := range order {
		if count[name] > 1 {
			order[i] = fmt.Sprintf("%s x%d", name, count[name])
		}
	}
	return List(order, 5)
}

// Among reports whether a word is one of a list, such as "sh bash zsh".
func Among(word, list string) bool { return slices.Contains(strings.Fields(list), word) }
