package hosts

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// maxCards is the most that is shown of one host. JSON has them all.
	maxCards  = 64
	hostWidth = 32
)

// A View is an answer for each host.
type View []Answer

// AnyAnswered reports whether some host gave its status.
func (v View) AnyAnswered() bool {
	return slices.ContainsFunc(v, func(a Answer) bool { return a.Error == nil })
}

// Settled leaves out the hosts that have yet to answer or fail.
func (v View) Settled() View {
	return slices.DeleteFunc(slices.Clone(v), func(a Answer) bool { return a.pending })
}

// Without leaves out the hosts of another view.
func (v View) Without(other View) View {
	return slices.DeleteFunc(slices.Clone(v), func(a Answer) bool {
		return slices.ContainsFunc(other, func(b Answer) bool { return b.Host == a.Host })
	})
}

// JSON returns the view as one document.
func (v View) JSON(indent bool) []byte {
	return ui.JSON(struct {
		Schema int  `json:"schema"`
		Hosts  View `json:"hosts"`
	}{1, v}, indent)
}

// Draw returns a line for each host and each of its cards. On a screen that is too
// short for that, each host keeps its freest cards.
func (v View) Draw(screen ui.Screen, now time.Time) string {
	cards := make([][]status.Card, len(v))
	mostCards := 0
	for i, a := range v {
		cards[i] = a.cards()
		mostCards = max(mostCards, len(cards[i]))
	}
	return screen.Fit(mostCards, "name fewer hosts", func(most int) string {
		shown := lists.Map(cards, func(all []status.Card) []status.Card { return freest(all, most) })
		return v.draw(screen, shown, now)
	})
}

func (a Answer) cards() []status.Card {
	return lists.Map(a.status.GPUs[:min(len(a.status.GPUs), maxCards)], a.status.Card)
}

func freest(cards []status.Card, most int) []status.Card {
	if len(cards) <= most {
		return cards
	}
	byRoom := func(a, b status.Card) int { return cmp.Compare(b.Room(), a.Room()) }
	return slices.SortedStableFunc(slices.Values(cards), byRoom)[:most]
}

// draw lays all cards out as one table, so that their columns line up.
func (v View) draw(screen ui.Screen, cards [][]status.Card, now time.Time) string {
	table := status.CardTable()
	indent := ui.Column[status.Card]{Cell: func(status.Card) string { return " " }}
	table.Columns = slices.Insert(table.Columns, 0, indent)
	lines := table.Lines(screen, slices.Concat(cards...))

	var b strings.Builder
	take := func(n int) {
		b.WriteString(strings.Join(lines[:n], ""))
		lines = lines[n:]
	}
	take(min(1, len(lines)))
	for i, a := range v {
		b.WriteString(a.heading(screen, now))
		take(len(cards[i]))
		if hidden := len(a.status.GPUs) - len(cards[i]); hidden > 0 {
			b.WriteString(screen.Line(ui.Faint, "  and "+text.Count(hidden, "more GPU", "more GPUs")+" left out"))
		}
	}
	return b.String()
}

func (a Answer) heading(screen ui.Screen, now time.Time) string {
	host := text.Cut(a.Host, hostWidth) + ": "
	switch {
	case a.pending:
		return screen.Line(ui.Faint, host+*a.Error)
	case a.Error != nil:
		return screen.Line(ui.Red, host+*a.Error)
	}
	return screen.Line(ui.Bold, host+a.status.Summary(now))
}
