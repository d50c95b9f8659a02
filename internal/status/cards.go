package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// A Card is a GPU with its users. It needs only what a status has as JSON.
type Card struct {
	GPU
	users []userUse
}

// Card returns one of the status's GPUs with its users.
func (s Status) Card(g GPU) Card { return Card{g, s.usersOn(g)} }

// CardTable has a line for each card.
func CardTable() ui.Table[Card] {
	figure := func(cell func(GPU) string) func(Card) string {
		return func(c Card) string {
			if !c.readable() {
				return ""
			}
			return cell(c.GPU)
		}
	}
	return ui.Table[Card]{
		Columns: []ui.Column[Card]{
			{Heading: "GPU", Cell: func(c Card) string { return c.Label }, Most: 7},
			{Heading: "NAME", Cell: func(c Card) string { return placement.GPU{Name: c.Name}.Model() }, Most: 14},
			{Heading: "USED/TOTAL", Cell: figure(GPU.use), Most: 17, Right: true},
			{Heading: "AVAILABLE", Cell: figure(GPU.available), Most: 10, Right: true, Style: Card.availableStyle},
			{Heading: "BUSY", Cell: figure(GPU.busy), Most: 4, Right: true},
			{Heading: "USERS", Fill: Card.usersOrFault},
		},
	}
}

func (c Card) usersOrFault(width int) []ui.Span {
	if !c.readable() {
		return []ui.Span{{Text: text.Cut(c.fault(), width), Style: ui.Red}}
	}
	return []ui.Span{{Text: c.userList(width)}}
}

// userList returns "ana(12G) ben(3G)", with a count of those that do not fit.
func (c Card) userList(width int) string {
	var entries []string
	if c.Failing {
		entries = append(entries, "(failing)")
	}
	if c.Lent {
		entries = append(entries, "lent:")
	}
	for _, u := range c.users {
		entries = append(entries, text.Cut(u.name, userWidth+2)+shortSize(u.used))
	}
	list := strings.Join(entries, " ")
	for shown := min(len(entries)-1, width); text.Width(list) > width && shown > 0; shown-- {
		list = fmt.Sprintf("%s +%d", strings.Join(entries[:shown], " "), len(entries)-shown)
	}
	return text.Cut(list, width)
}

func shortSize(bytes int64) string {
	switch {
	case bytes == 0:
		return ""
	case bytes < text.GiB:
		return fmt.Sprintf("(%dM)", bytes/text.MiB)
	}
	return fmt.Sprintf("(%dG)", (bytes+text.GiB/2)/text.GiB)
}

// A userUse is a user's memory on one GPU.
type userUse struct {
	name string
	used int64
}

// usersOn returns those with a process or a claim on a GPU, the largest first. The
// desktop is nobody's use of it.
func (s Status) usersOn(g GPU) (uses []userUse) {
	used := map[string]int64{}
	for _, j := range s.jobsOn(g) {
		used[j.User] = 0
	}
	for _, p := range g.Processes {
		if !p.Resident && p.State != holding.Dead {
			used[cmp.Or(text.OrEmpty(p.User), "?")] += p.bytes()
		}
	}
	for name, bytes := range used {
		uses = append(uses, userUse{name, bytes})
	}
	slices.SortFunc(uses, func(a, b userUse) int { return cmp.Or(cmp.Compare(b.used, a.used), cmp.Compare(a.name, b.name)) })
	return uses
}
