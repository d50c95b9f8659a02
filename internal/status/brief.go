package status

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui"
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
	cards := lists.Map(s.GPUs, s.Card)
	return screen.Fit(briefRows, lessToShow, func(rows int) string {
		c := &canvas{Screen: screen}
		c.WriteString(CardTable().Draw(screen.Screen, cards))
		c.someLines(ui.Plain, s.cardNotes(), rows)
		c.someLines(ui.Yellow, s.advice(screen.User), rows)
		c.line(ui.Plain, s.Summary(s.at))
		c.queue(s, rows)
		return c.String()
	})
}

func (c *canvas) someLines(tone ui.Style, lines []string, most int) {
	for _, line := range lines[:min(most, len(lines))] {
		c.line(tone, line)
	}
	if len(lines) > most {
		c.line(ui.Faint, "  and "+text.Count(len(lines)-most, "more note", "more notes")+" left out")
	}
}

// Summary returns "8 jobs running, 12 queued, the oldest for 3h2m: ana x10, ben x2".
func (s Status) Summary(now time.Time) string {
	if s.StateUnreadable {
		return "the jobs and the queue are not known"
	}
	line := fmt.Sprintf("%s running, %d queued", text.Count(len(s.Jobs), "job", "jobs"), s.queued())
	if len(s.Queue) == 0 {
		return line
	}
	names := lists.Map(s.queueLines(), func(j QueuedJob) string { return j.User })
	return fmt.Sprintf("%s, the oldest for %s: %s", line, roughly(s.oldestWait(now)), text.Tally(names))
}
