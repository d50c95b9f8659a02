package ui

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A Table has a line of headings, and a line for each row. Its cells may be
// untrusted text.
type Table[Row any] struct {
	Columns []Column[Row]
	// Gap is the number of blanks between columns, if it is more than one.
	Gap int
	// Empty stands for an empty cell.
	Empty string
	// Style, if set, gives that of a whole row.
	Style func(Row) Style
}

// A Column shows one thing about each row. It is as wide as its cells, and is left
// out if they are all empty.
type Column[Row any] struct {
	Heading string
	Cell    func(Row) string
	// Most, if not zero, bounds the width on a screen that has a width.
	Most  int
	Right bool
	// Style, if set, gives that of a cell.
	Style func(Row) Style
	// Fill, in place of Cell, draws a bar or a list in the room that the other columns
	// leave, up to Most. A table may have one such column.
	Fill func(row Row, width int) []Span
}

// A Span is text in one style.
type Span struct {
	Text  string
	Style Style
}

// Draw returns the table as text, which is empty if there are no rows.
func (t Table[Row]) Draw(screen Screen, rows []Row) string {
	return strings.Join(t.Lines(screen, rows), "")
}

// Lines returns the headings and then each row, with their newlines.
func (t Table[Row]) Lines(screen Screen, rows []Row) []string {
	if len(rows) == 0 {
		return nil
	}
	columns := t.layOut(screen, rows)
	gap := Span{Text: strings.Repeat(" ", t.gap())}
	lines := make([]string, 1+len(rows))
	for i := range lines {
		var spans []Span
		for _, cells := range columns {
			spans = append(append(spans, cells[i]...), gap)
		}
		lines[i] = screen.join(t.styleOfLine(rows, i), spans)
	}
	return lines
}

func (t Table[Row]) gap() int { return max(1, t.Gap) }

func (t Table[Row]) styleOfLine(rows []Row, line int) Style {
	switch {
	case line == 0:
		return Faint
	case t.Style == nil:
		return Plain
	}
	return t.Style(rows[line-1])
}

// A cell is safe text. Those of one column have one width.
type cell []Span

func (c cell) width() (sum int) {
	for _, span := range c {
		sum += text.Width(span.Text)
	}
	return sum
}

// layOut returns the cells of each column that is shown, the heading first.
func (t Table[Row]) layOut(screen Screen, rows []Row) [][]cell {
	columns := make([][]cell, len(t.Columns))
	room := cmp.Or(screen.Width, 80)
	for i, c := range t.Columns {
		if c.Fill == nil {
			columns[i] = c.cells(screen, rows, t.Empty)
		}
		if columns[i] != nil {
			room -= columns[i][0].width() + t.gap()
		}
	}
	for i, c := range t.Columns {
		if c.Fill != nil && room > 0 {
			columns[i] = c.filled(rows, min(room, cmp.Or(c.Most, room)))
		}
	}
	return slices.DeleteFunc(columns, func(cells []cell) bool { return cells == nil })
}

func (c Column[Row]) cells(screen Screen, rows []Row, empty string) []cell {
	most := min(screen.Width, cmp.Or(c.Most, screen.Width))
	cells := []cell{{{Text: cut(c.Heading, most)}}}
	hasContent := false
	for _, row := range rows {
		content := c.Cell(row)
		hasContent = hasContent || content != ""
		span := Span{Text: cut(cmp.Or(content, empty), most)}
		if c.Style != nil {
			span.Style = c.Style(row)
		}
		cells = append(cells, cell{span})
	}
	if !hasContent {
		return nil
	}
	return c.padded(cells, 0)
}

func (c Column[Row]) filled(rows []Row, width int) []cell {
	cells := []cell{{{Text: text.Cut(c.Heading, width)}}}
	for _, row := range rows {
		spans := c.Fill(row, width)
		for i, span := range spans {
			spans[i].Text = text.Safe(span.Text)
		}
		cells = append(cells, spans)
	}
	return c.padded(cells, width)
}

func (c Column[Row]) padded(cells []cell, least int) []cell {
	widths := lists.Map(cells, cell.width)
	widest := max(least, slices.Max(widths))
	for i, width := range widths {
		blanks := Span{Text: strings.Repeat(" ", widest-width)}
		if c.Right {
			cells[i] = append(cell{blanks}, cells[i]...)
		} else {
			cells[i] = append(cells[i], blanks)
		}
	}
	return cells
}

// join makes a line of safe spans, with no blanks at its end, and cuts it to the screen.
func (s Screen) join(style Style, spans []Span) string {
	var whole strings.Builder
	for _, span := range spans {
		whole.WriteString(span.Text)
	}
	rest := strings.TrimRight(whole.String(), " ")
	if s.Width > 0 {
		rest = text.Cut(rest, s.Width)
	}
	if !s.Colour {
		return rest + "\n"
	}

	var line strings.Builder
	for _, span := range merged(spans) {
		// The last span that is shown may have been cut.
		if !strings.HasPrefix(rest, span.Text) {
			span.Text = rest
		}
		rest = rest[len(span.Text):]
		line.WriteString(s.Paint(style.And(span.Style), span.Text))
	}
	return line.String() + "\n"
}

// merged joins neighbours of one style.
func merged(spans []Span) (runs []Span) {
	for _, span := range spans {
		if last := len(runs) - 1; last >= 0 && runs[last].Style == span.Style {
			runs[last].Text += span.Text
		} else {
			runs = append(runs, span)
		}
	}
	return runs
}
