package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// briefHeight leaves a line of 24 for the prompt.
	briefHeight = 23
	// briefRows is the most that is shown of the queue, and of each kind of note.
	briefRows = 6
)

// DrawBrief returns a line for each GPU, and the head of the queue.
func (s Status) DrawBrief(screen Screen) string {
	// Every GPU keeps its line, unless the screen itself is too short.
	const linesBesideGPUs = 6
	screen.Height = cmp.Or(screen.Height, max(briefHeight, len(s.GPUs)+linesBesideGPUs))
	return screen.fit(briefRows, func(rows int) string {
		c := &canvas{Screen: screen}
		c.briefGPUs(s)
		c.someLines(plain, s.cardNotes(), rows)
		c.someLines(yellow, s.advice(screen.User), rows)
		c.line(plain, s.summary())
		c.queue(s, rows)
		return c.String()
	})
}

func (c *canvas) someLines(tone style, lines []string, most int) {
	for _, line := range lines[:min(most, len(lines))] {
		c.line(tone, line)
	}
	if len(lines) > most {
		c.line(faint, "  and "+text.Count(len(lines)-most, "more note", "more notes")+" left out")
	}
}

func (c *canvas) briefGPUs(s Status) {
	const modelMost, availableWidth = 14, len("exclusive")
	labelWidth, modelWidth, useWidth := len("GPU"), len("NAME"), len("USED/TOTAL")
	for _, g := range s.GPUs {
		labelWidth = max(labelWidth, len(g.Label))
		modelWidth = min(modelMost, max(modelWidth, text.Width(g.source.Model())))
		if g.readable() {
			useWidth = max(useWidth, len(g.use()))
		}
	}
	head := func(label, model string) string {
		return text.Pad(label, labelWidth) + " " + text.Pad(model, modelWidth) + " "
	}
	heading := fmt.Sprintf("%s%*s %*s %4s ", head("GPU", "NAME"), useWidth, "USED/TOTAL", availableWidth, "AVAILABLE", "BUSY")
	c.line(faint, heading+"USERS")
	for _, g := range s.GPUs {
		if !g.readable() {
			c.line(red, head(g.Label, g.source.Model())+g.fault())
			continue
		}
		line := fmt.Sprintf("%s%*s %s %4s %s", head(g.Label, g.source.Model()), useWidth, g.use(), c.available(g, availableWidth), g.busy(),
			s.userList(g, c.Width-len(heading)))
		c.WriteString(strings.TrimRight(line, " ") + "\n")
	}
}

// userList returns "ana(12G) ben(3G)", with a count of those that do not fit.
func (s Status) userList(g GPU, width int) string {
	var entries []string
	if g.Lent {
		entries = append(entries, "lent:")
	}
	for _, u := range s.usersOn(g) {
		entries = append(entries, text.Cut(u.name, userWidth+2)+shortSize(u.used))
	}
	list := strings.Join(entries, " ")
	for shown := len(entries) - 1; text.Width(list) > width && shown > 0; shown-- {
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

// A tenant is a user's presence on one GPU.
type tenant struct {
	name string
	used int64
}

// usersOn returns those with a process or a claim on a GPU, the largest first. The
// desktop is nobody's use of it.
func (s Status) usersOn(g GPU) (tenants []tenant) {
	add := func(name string, bytes int64) {
		i := slices.IndexFunc(tenants, func(t tenant) bool { return t.name == name })
		if i < 0 {
			i = len(tenants)
			tenants = append(tenants, tenant{name: name})
		}
		tenants[i].used += bytes
	}
	for _, p := range g.Processes {
		if !p.resident && p.State != cleanup.Dead {
			add(cmp.Or(orEmpty(p.User), "?"), p.bytes())
		}
	}
	for _, j := range s.jobsOn(g) {
		add(j.User, 0)
	}
	slices.SortStableFunc(tenants, func(a, b tenant) int { return cmp.Compare(b.used, a.used) })
	return tenants
}

// summary returns "8 jobs running, 12 queued, the oldest for 3h2m: ana x10, ben x2".
func (s Status) summary() string {
	if s.StateUnreadable {
		return "the jobs and the queue are not known"
	}
	line := fmt.Sprintf("%s running, %d queued", text.Count(len(s.Jobs), "job", "jobs"), len(s.Queue))
	if len(s.Queue) == 0 {
		return line
	}
	var names []string
	for _, j := range s.Queue {
		names = append(names, j.User)
	}
	return fmt.Sprintf("%s, the oldest for %s: %s", line, roughly(s.oldestWait()), text.Tally(names))
}
