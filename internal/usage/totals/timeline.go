package totals

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/internal/usage"
)

const (
	alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// noLetter stands for the users who are left when the alphabet has run out.
	noLetter = "?"
	// tickEvery is the columns from one time on the axis to the next.
	tickEvery = 15
)

var palette = []ui.Style{"34", "32", "33", "35", "36", "31"}

// A Timeline is who held each GPU over a period.
type Timeline struct {
	period usage.Period
	held   map[string]map[int]*union // by UUID, then by user
	names  gpuNames
}

// NewTimeline begins the timeline of a period.
func NewTimeline(period usage.Period) *Timeline {
	return &Timeline{period: period, held: map[string]map[int]*union{}, names: gpuNames{}}
}

// Add takes in a run that overlaps the period.
func (t *Timeline) Add(run usage.Run) {
	t.names.note(run)
	for _, c := range run.Cards {
		uuid := t.names[c.UUID].UUID
		if t.held[uuid] == nil {
			t.held[uuid] = map[int]*union{}
		}
		if t.held[uuid][run.User] == nil {
			t.held[uuid][run.User] = &union{}
		}
		t.held[uuid][run.User].add(spanOfRun(run).within(spanOf(t.period)))
	}
}

// IsEmpty reports whether no run was added.
func (t *Timeline) IsEmpty() bool { return len(t.held) == 0 }

// A mark is how a user is drawn.
type mark struct {
	uid          int
	name, letter string
	style        ui.Style
}

// Draw returns a line for each GPU, an axis and a legend.
func (t *Timeline) Draw(screen ui.Screen, here Machine) string {
	gpus := t.names.sorted(here)
	labels := headings(gpus)
	labelWidth := len("GPU")
	for _, label := range labels {
		labelWidth = max(labelWidth, text.Width(text.Cut(label, maxHeading)))
	}
	width := screen.Width - labelWidth - len(" ")
	marks := t.marks()

	lines := []string{screen.Paint(ui.Faint, text.Pad("GPU", labelWidth)+" "+t.axis(width))}
	for i, gpu := range gpus {
		lines = append(lines, text.Pad(labels[i], labelWidth)+" "+t.row(screen, t.held[gpu.UUID], marks, width))
	}
	lines = append(lines, "")
	lines = append(lines, legend(screen, marks)...)
	step := text.Duration(t.period.To.Sub(t.period.From) / time.Duration(width))
	lines = append(lines,
		screen.Paint(ui.Faint, describePeriod(t.period.From, t.period.To)+". A column is "+step+"."),
		screen.Paint(ui.Faint, "It shows who held the GPU longest, in lower case if for under half of it."),
		screen.Paint(ui.Faint, caveat))
	return strings.Join(lines, "\n") + "\n"
}

// column returns the time that one of width columns stands for.
func (t *Timeline) column(i, width int) span {
	whole := spanOf(t.period)
	edge := func(i int) int64 { return whole.from + (whole.to-whole.from)*int64(i)/int64(width) }
	return span{edge(i), edge(i + 1)}
}

func (t *Timeline) axis(width int) string {
	layout := "Jan 02"
	switch length := t.period.To.Sub(t.period.From); {
	case length <= 15*time.Minute:
		layout = time.TimeOnly
	case length <= 14*24*time.Hour:
		layout = "Jan 02 15:04"
	case length > 366*24*time.Hour:
		layout = time.DateOnly
	}
	axis := ""
	for i := 0; i+len("|")+len(layout) <= width; i += tickEvery {
		at := time.UnixMilli(t.column(i, width).from).In(t.period.From.Location())
		axis = text.Pad(axis, i) + "|" + at.Format(layout)
	}
	return axis
}

func (t *Timeline) row(screen ui.Screen, held map[int]*union, marks []mark, width int) string {
	cells := slices.Repeat([]string{screen.Paint(ui.Faint, ".")}, width)
	longest := make([]int64, width)
	for _, m := range marks {
		if held[m.uid] == nil {
			continue
		}
		for i, millis := range t.coverage(held[m.uid], width) {
			if millis <= longest[i] {
				continue
			}
			letter := m.letter
			if column := t.column(i, width); 2*millis < column.to-column.from {
				letter = strings.ToLower(letter)
			}
			longest[i], cells[i] = millis, screen.Paint(m.style, letter)
		}
	}
	return strings.Join(cells, "")
}

// coverage returns how many milliseconds of each column a union covers.
func (t *Timeline) coverage(u *union, width int) []int64 {
	u.merge()
	covered := make([]int64, width)
	spans := u.spans
	for i := 0; i < width && len(spans) > 0; {
		column := t.column(i, width)
		part := spans[0].within(column)
		covered[i] += part.to - part.from
		if spans[0].to > column.to {
			i++
		} else {
			spans = spans[1:]
		}
	}
	return covered
}

// marks gives the heaviest user the first choice of letter.
func (t *Timeline) marks() []mark {
	seconds := map[int]float64{}
	for _, byUser := range t.held {
		for uid, u := range byUser {
			seconds[uid] += u.seconds()
		}
	}
	heaviestFirst := func(a, b int) int { return cmp.Or(cmp.Compare(seconds[b], seconds[a]), cmp.Compare(a, b)) }
	var marks []mark
	free := alphabet
	for i, uid := range slices.SortedFunc(maps.Keys(seconds), heaviestFirst) {
		name := users.Name(uid)
		letter := letterFor(name, free)
		free = strings.Replace(free, letter, "", 1)
		marks = append(marks, mark{uid: uid, name: name, letter: letter, style: palette[i%len(palette)]})
	}
	return marks
}

// letterFor prefers the letters of the name, in their order.
func letterFor(name, free string) string {
	for _, r := range name + free {
		if letter := unicode.ToUpper(r); strings.ContainsRune(free, letter) {
			return string(letter)
		}
	}
	return noLetter
}

func legend(screen ui.Screen, marks []mark) (lines []string) {
	const gap = "   "
	line, used := "", 0
	for _, m := range marks {
		name := " " + text.Cut(m.name, maxHeading)
		width := len(m.letter) + text.Width(name)
		if used+width > screen.Width {
			lines = append(lines, strings.TrimSuffix(line, gap))
			line, used = "", 0
		}
		line += screen.Paint(m.style, m.letter) + name + gap
		used += width + len(gap)
	}
	return append(lines, strings.TrimSuffix(line, gap))
}
