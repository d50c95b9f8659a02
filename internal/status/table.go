package status

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// A column shows one thing about each row. It is as wide as its cells, and is left
// out if they are all empty.
type column[Row any] struct {
	heading string
	cell    func(Row) string
	// most bounds the width, if it is not zero.
	most  int
	right bool
}

// A table has a row for each process or job.
type table[Row any] struct {
	// one and many say what the rows are.
	one, many string
	columns   []column[Row]
	// owner returns a row's user, and the style of one that needs attention.
	owner func(Row) (uid int, tone style)
}

func (t table[Row]) draw(c *canvas, rows []Row) {
	if len(rows) == 0 {
		return
	}
	lines := make([]string, 1+len(rows))
	for _, col := range t.columns {
		for i, cell := range col.fill(rows, c.Width) {
			lines[i] += " " + cell
		}
	}
	c.line(faint, " "+lines[0])
	for i, row := range rows {
		uid, tone := t.owner(row)
		if uid == c.User {
			c.line(bold.and(tone), "*"+lines[1+i])
		} else {
			c.line(tone, " "+lines[1+i])
		}
	}
}

// fill returns the heading and the cells, all of one width, or nothing.
func (col column[Row]) fill(rows []Row, screenWidth int) []string {
	most := screenWidth
	if col.most > 0 {
		most = col.most
	}
	cells := []string{col.heading}
	for _, row := range rows {
		cells = append(cells, text.Cut(col.cell(row), most))
	}
	if !slices.ContainsFunc(cells[1:], func(cell string) bool { return cell != "" }) {
		return nil
	}
	width := 0
	for _, cell := range cells {
		width = max(width, text.Width(cell))
	}
	for i, cell := range cells {
		blanks := strings.Repeat(" ", width-text.Width(cell))
		if col.right {
			cells[i] = blanks + cell
		} else {
			cells[i] = cell + blanks
		}
	}
	return cells
}

// drawSome draws a table after a blank line, and counts the rows that it leaves out.
func (t table[Row]) drawSome(c *canvas, shown []Row, of int) {
	if len(shown) > 0 {
		c.WriteString("\n")
	}
	t.draw(c, shown)
	if of > len(shown) {
		c.line(faint, "  and "+text.Count(of-len(shown), "more "+t.one, "more "+t.many)+" left out; --json lists them all")
	}
}

// pick returns at most n rows, those of the most interest, in their own order.
func pick[Row any](rows []Row, n int, interest func(Row) int) []Row {
	order := make([]int, len(rows))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return interest(rows[b]) - interest(rows[a]) })
	order = order[:min(n, len(order))]
	slices.Sort(order)
	picked := make([]Row, len(order))
	for i, at := range order {
		picked[i] = rows[at]
	}
	return picked
}
