package status

import (
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A table has a row for each process or job.
type table[Row any] struct {
	// one and many say what the rows are.
	one, many string
	columns   []ui.Column[Row]
	// owner returns a row's user, and the style of one that needs attention.
	owner func(Row) (uid int, tone ui.Style)
}

// draw marks the caller's own rows.
func (t table[Row]) draw(c *canvas, rows []Row) {
	mark := func(row Row) string {
		if uid, _ := t.owner(row); uid == c.User {
			return "*"
		}
		return " "
	}
	tone := func(row Row) ui.Style {
		uid, tone := t.owner(row)
		if uid == c.User {
			return ui.Bold.And(tone)
		}
		return tone
	}
	columns := append([]ui.Column[Row]{{Cell: mark}}, t.columns...)
	c.WriteString(ui.Table[Row]{Columns: columns, Style: tone}.Draw(c.Screen.Screen, rows))
}

// drawSome draws a table after a blank line, and counts the rows that it leaves out.
func (t table[Row]) drawSome(c *canvas, shown []Row, of int) {
	if len(shown) > 0 {
		c.WriteString("\n")
	}
	t.draw(c, shown)
	if of > len(shown) {
		c.line(ui.Faint, "  and "+text.Count(of-len(shown), "more "+t.one, "more "+t.many)+" left out; --json lists them all")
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
	return lists.Map(order, func(at int) Row { return rows[at] })
}
