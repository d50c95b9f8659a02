package status

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	userWidth = 10
	// wideScreen has room for the columns that matter least.
	wideScreen = 110
)

// nameWidth gives names half of what the screen has beyond 80 columns.
func (s Screen) nameWidth() int { return 20 + max(0, s.Width-80)/2 }

// DrawHolders returns a table with every one of the processes.
func DrawHolders(screen Screen, holders []cleanup.Holder) string {
	rows := make([]holder, len(holders))
	for i, h := range holders {
		rows[i] = holder{Holder: h}
	}
	c := &canvas{Screen: screen}
	holderTable(screen).draw(c, rows)
	return c.String()
}

// holders leaves out first what is small, healthy, and someone else's.
func (c *canvas) holders(all []holder, rows int) {
	shown := pick(all, rows, func(h holder) int { return 2*count(h.troubled()) + count(h.User == c.User) })
	slices.SortStableFunc(shown, func(a, b holder) int {
		return cmp.Or(cmp.Compare(a.firstCard(), b.firstCard()), cmp.Compare(b.Bytes(), a.Bytes()))
	})
	holderTable(c.Screen).drawSome(c, shown, len(all))
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func holderTable(screen Screen) table[holder] {
	return table[holder]{
		one: "process", many: "processes",
		columns: []column[holder]{
			{heading: "GPU", cell: holder.cards, most: 15},
			{heading: "PID", cell: func(h holder) string { return strconv.Itoa(h.ID.PID) }, right: true},
			{heading: "USER", cell: holder.userName, most: userWidth},
			{heading: "AGE", cell: holder.age, right: true},
			{heading: "MEMORY", cell: holder.size, right: true},
			{heading: "STATE", cell: func(h holder) string { return string(h.State) }},
			{heading: "JOB", cell: func(h holder) string { return h.job.ID }},
			{heading: "NAME", cell: func(h holder) string { return orEmpty(h.job.Name) }, most: screen.nameWidth()},
			{heading: "COMMAND", cell: func(h holder) string { return CommandLine(h.Command) }},
		},
		owner: func(h holder) (int, style) {
			if h.troubled() {
				return h.User, red
			}
			return h.User, plain
		},
	}
}

func (h holder) troubled() bool { return h.State != cleanup.Running }

// firstCard puts a holder that is on no GPU last.
func (h holder) firstCard() int {
	if len(h.Uses) == 0 {
		return math.MaxInt
	}
	return h.Uses[0].GPU.Index
}

func (h holder) cards() string {
	labels := make([]string, len(h.Uses))
	for i, use := range h.Uses {
		labels[i] = use.GPU.Label()
	}
	return cmp.Or(strings.Join(labels, ","), "-")
}

func (h holder) userName() string {
	if h.User == placement.Unknown {
		return "?"
	}
	return users.Name(h.User)
}

func (h holder) age() string {
	if h.ID.Start == 0 {
		return "-"
	}
	return roughly(h.ID.Age())
}

func (h holder) size() string {
	if h.Bytes() == 0 {
		return "-"
	}
	return text.Bytes(h.Bytes())
}

func (c *canvas) jobs(s Status, rows int) {
	t := table[RunningJob]{
		one: "running job", many: "running jobs",
		columns: []column[RunningJob]{
			{heading: "JOB", cell: func(j RunningJob) string { return j.ID }},
			{heading: "NAME", cell: func(j RunningJob) string { return orEmpty(j.Name) }, most: c.nameWidth()},
			{heading: "USER", cell: func(j RunningJob) string { return j.User }, most: userWidth},
			{heading: "AGE", cell: func(j RunningJob) string { return roughly(s.at.Sub(j.Since)) }, right: true},
			{heading: "LEFT", cell: func(j RunningJob) string { return span(j.TimeLeft) }, right: true},
			{heading: "IDLE", cell: func(j RunningJob) string { return span(j.Idle) }, right: true},
			{heading: "HAS", cell: func(j RunningJob) string { return j.claim(s.GPUs) }, most: 32},
			{heading: "COMMAND", cell: RunningJob.activity},
		},
		owner: func(j RunningJob) (int, style) { return j.uid, plain },
	}
	shown := pick(s.Jobs, rows, func(j RunningJob) int { return count(j.uid == c.User) })
	t.drawSome(c, shown, len(s.Jobs))
}

func (j RunningJob) claim(gpus []GPU) string {
	var held []placement.GPU
	for _, g := range gpus {
		if slices.Contains(j.UUIDs, g.UUID) {
			held = append(held, g.source)
		}
	}
	switch {
	case len(held) == 0:
		return "a GPU not visible here"
	case j.Preemptible:
		return placement.Describe(held...) + ", borrowed"
	case j.Exclusive:
		return placement.Describe(held...) + ", exclusive"
	case *j.Reserved > 0:
		return placement.Describe(held...) + ", " + text.Bytes(*j.Reserved)
	}
	return placement.Describe(held...)
}

// activity is the command, after anything unusual about the job.
func (j Job) activity() string {
	command := orEmpty(j.Command)
	if j.Restarts > 0 {
		command = fmt.Sprintf("(run %d) %s", j.Restarts+1, command)
	}
	if j.Suspended {
		command = "(suspended) " + command
	}
	return command
}

// queue keeps the next in line in sight, and then the caller's own.
func (c *canvas) queue(s Status, rows int) {
	shown := pick(s.Queue, rows, func(j QueuedJob) int { return 2*count(j.Place == 1) + count(j.uid == c.User) })
	hasGaps := len(shown) > 0 && shown[len(shown)-1].Place > len(shown)
	place := func(j QueuedJob) string {
		if !hasGaps {
			return ""
		}
		return strconv.Itoa(j.Place)
	}
	behind := func(j QueuedJob) string {
		if c.Width < wideScreen {
			return ""
		}
		return text.List(j.BlockedBy, 2)
	}
	t := table[QueuedJob]{
		one: "queued job", many: "queued jobs",
		columns: []column[QueuedJob]{
			{heading: "#", cell: place, right: true},
			{heading: "QUEUED", cell: func(j QueuedJob) string { return j.ID }},
			{heading: "NAME", cell: func(j QueuedJob) string { return orEmpty(j.Name) }, most: c.nameWidth()},
			{heading: "USER", cell: func(j QueuedJob) string { return j.User }, most: userWidth},
			{heading: "AGE", cell: func(j QueuedJob) string { return roughly(s.at.Sub(j.Since)) }, right: true},
			{heading: "STARTS BY", cell: func(j QueuedJob) string { return clockTime(j.StartsBy, s.at) }},
			{heading: "WAITS FOR", cell: QueuedJob.waitsFor, most: 32},
			{heading: "BEHIND", cell: behind},
			{heading: "COMMAND", cell: QueuedJob.activity},
		},
		owner: func(j QueuedJob) (int, style) { return j.uid, plain },
	}
	t.drawSome(c, shown, len(s.Queue))
}

func (j QueuedJob) waitsFor() string {
	switch {
	case j.Held != nil:
		return *j.Held
	case j.Preemptible:
		return j.Wants + ", to borrow"
	}
	return j.Wants
}

func roughly(d time.Duration) string { return text.Duration(d.Truncate(time.Second)) }

func span(seconds *int64) string {
	if seconds == nil {
		return ""
	}
	return text.Duration(time.Duration(*seconds) * time.Second)
}

// clockTime rounds up to the minute, since the time is a promise.
func clockTime(t *time.Time, now time.Time) string {
	if t == nil {
		return ""
	}
	latest := t.Add(time.Minute - 1).Truncate(time.Minute).Local()
	if latest.Format(time.DateOnly) == now.Format(time.DateOnly) {
		return latest.Format("15:04")
	}
	return latest.Format("Jan 2 15:04")
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
