package status

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui"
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
func DrawHolders(screen Screen, holders []holding.Holder) string {
	rows := lists.Map(holders, func(h holding.Holder) holder { return holder{Holder: h} })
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
		columns: []ui.Column[holder]{
			{Heading: "GPU", Cell: holder.cards, Most: 15},
			{Heading: "PID", Cell: func(h holder) string { return strconv.Itoa(h.ID.PID) }, Right: true},
			{Heading: "USER", Cell: holder.userName, Most: userWidth},
			{Heading: "AGE", Cell: holder.age, Right: true},
			{Heading: "MEMORY", Cell: holder.size, Right: true},
			{Heading: "STATE", Cell: func(h holder) string { return string(h.State) }},
			{Heading: "JOB", Cell: func(h holder) string { return h.job.ID }},
			{Heading: "NAME", Cell: func(h holder) string { return text.OrEmpty(h.job.Name) }, Most: screen.nameWidth()},
			{Heading: "COMMAND", Cell: func(h holder) string { return CommandLine(h.Command) }},
		},
		owner: func(h holder) (int, ui.Style) {
			if h.troubled() {
				return h.User, ui.Red
			}
			return h.User, ui.Plain
		},
	}
}

func (h holder) troubled() bool { return h.State != holding.Running }

// firstCard puts a holder that is on no GPU last.
func (h holder) firstCard() int {
	if len(h.Uses) == 0 {
		return math.MaxInt
	}
	return h.Uses[0].GPU.Index
}

func (h holder) cards() string {
	labels := lists.Map(h.Uses, func(use holding.Use) string { return use.GPU.Label() })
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
		columns: []ui.Column[RunningJob]{
			{Heading: "JOB", Cell: func(j RunningJob) string { return j.ID }},
			{Heading: "NAME", Cell: func(j RunningJob) string { return text.OrEmpty(j.Name) }, Most: c.nameWidth()},
			{Heading: "USER", Cell: func(j RunningJob) string { return j.User }, Most: userWidth},
			{Heading: "AGE", Cell: func(j RunningJob) string { return roughly(s.at.Sub(j.Since)) }, Right: true},
			{Heading: "LEFT", Cell: func(j RunningJob) string { return span(j.TimeLeft) }, Right: true},
			{Heading: "IDLE", Cell: func(j RunningJob) string { return span(j.Idle) }, Right: true},
			{Heading: "HAS", Cell: func(j RunningJob) string { return j.claim(s.GPUs) }, Most: 32},
			{Heading: "COMMAND", Cell: RunningJob.activity},
		},
		owner: func(j RunningJob) (int, ui.Style) { return j.uid, ui.Plain },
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
	command := text.OrEmpty(j.Command)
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
	lines := s.queueLines()
	shown := pick(lines, rows, func(j QueuedJob) int { return 2*count(j.Place == 1) + count(j.uid == c.User) })
	hasGaps := len(shown) > 0 && s.hasGaps(shown, lines)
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
		columns: []ui.Column[QueuedJob]{
			{Heading: "#", Cell: place, Right: true},
			{Heading: "QUEUED", Cell: func(j QueuedJob) string { return j.ID }},
			{Heading: "NAME", Cell: func(j QueuedJob) string { return text.OrEmpty(j.Name) }, Most: c.nameWidth()},
			{Heading: "USER", Cell: func(j QueuedJob) string { return j.User }, Most: userWidth},
			{Heading: "AGE", Cell: func(j QueuedJob) string { return roughly(s.at.Sub(j.Since)) }, Right: true},
			{Heading: "RUNS", Cell: QueuedJob.runsIfMany, Right: true},
			{Heading: "STARTS BY", Cell: func(j QueuedJob) string { return clockTime(j.StartsBy, s.at) }},
			{Heading: "WAITS FOR", Cell: QueuedJob.waitsFor, Most: 32},
			{Heading: "BEHIND", Cell: behind},
			{Heading: "COMMAND", Cell: QueuedJob.activity},
		},
		owner: func(j QueuedJob) (int, ui.Style) { return j.uid, ui.Plain },
	}
	t.drawSome(c, shown, len(lines))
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
	return text.ByTime(*t, now)
}
