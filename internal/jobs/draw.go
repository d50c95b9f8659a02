package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// Draw returns a line for each sweep, and a table of the other jobs. A sweep that was
// named has a table of its own runs too.
func (l Listing) Draw(screen ui.Screen) (string, error) {
	var sweeps []sweepProgress
	var shown job.List
	for _, group := range bySweep(l.Jobs) {
		if l.named || group[0].Sweep == "" {
			shown = append(shown, group...)
		}
		isNamedRun := l.named && len(group) == 1
		if group[0].Sweep == "" || isNamedRun {
			continue
		}
		progress, err := l.known.progressOf(group)
		if err != nil {
			return "", err
		}
		sweeps = append(sweeps, progress)
	}
	fitting := shown
	if screen.Height > 0 {
		fitting = mostTelling(shown, screen.Height)
	}
	rows, err := l.known.rows(fitting)
	if err != nil {
		return "", err
	}
	return screen.Fit(len(fitting), "leave out --watch to see all", func(most int) string {
		return l.picture(screen, sweeps, rowsOf(mostTelling(fitting, most), rows), max(0, len(shown)-most))
	}), nil
}

func rowsOf(jobs job.List, rows []row) []row {
	wanted := idSet(jobs)
	return lists.Filter(rows, func(r row) bool { return wanted[r.ID] })
}

func (l Listing) picture(screen ui.Screen, sweeps []sweepProgress, rows []row, leftOut int) string {
	parts := []string{sweepTable().Draw(screen, sweeps)}
	for _, alike := range byParameters(rows) {
		parts = append(parts, l.drawJobs(screen, alike))
	}
	picture := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
	if leftOut > 0 {
		picture += screen.Line(ui.Faint, fmt.Sprintf("and %d more, left out for lack of room", leftOut))
	}
	return picture + remedies(screen, rows)
}

// byParameters gives the runs of each sweep a table, and all other jobs one.
func byParameters(rows []row) (tables [][]row) {
	places := map[string]int{}
	for _, r := range rows {
		if _, seen := places[r.Sweep]; !seen {
			places[r.Sweep], tables = len(tables), append(tables, nil)
		}
		tables[places[r.Sweep]] = append(tables[places[r.Sweep]], r)
	}
	return tables
}

func remedies(screen ui.Screen, rows []row) (lines string) {
	// A remedy that is cut short is none, unless the lines are counted.
	if screen.Height == 0 {
		screen.Width = 0
	}
	said := map[job.Why]bool{}
	for _, r := range rows {
		if why := r.Why(); why.Remedy() != "" && !said[why] {
			lines, said[why] = lines+screen.Line(ui.Yellow, string(why)+": "+why.Remedy()), true
		}
	}
	return lines
}

func sweepTable() ui.Table[sweepProgress] {
	type sweep = sweepProgress
	counted := func(heading string, state job.State) ui.Column[sweep] {
		return ui.Column[sweep]{Heading: heading, Right: true, Cell: func(s sweep) string { return unlessZero(s.count[state]) }}
	}
	return ui.Table[sweep]{Empty: none, Columns: []ui.Column[sweep]{
		{Heading: "SWEEP", Cell: func(s sweep) string { return s.id }},
		{Heading: "NAME", Cell: func(s sweep) string { return s.name }, Most: 16},
		{Heading: "STATE", Cell: func(s sweep) string { return string(s.state()) }, Style: func(s sweep) ui.Style { return styleOf(s.state()) }},
		{Heading: "PROGRESS", Fill: sweep.bar, Most: 22},
		{Heading: "ENDED", Cell: func(s sweep) string { return fmt.Sprint(s.ended(), "/", s.total) }, Right: true},
		counted("FAILED", job.Failed), counted("RUNNING", job.Running),
		{Heading: "LEFT", Cell: sweep.timeLeft, Right: true},
		{Heading: "SLURM", Cell: func(s sweep) string { return s.slurmID }},
		{Heading: "REASON", Cell: func(s sweep) string { return s.slurmReason }, Most: 24},
	}}
}

func (p sweepProgress) timeLeft() string {
	if p.left == 0 {
		return ""
	}
	return text.Duration(p.left)
}

// bar gives each state a mark of its own, for a screen with no colour. Failures and running
// jobs show however few they are.
func (p sweepProgress) bar(width int) []ui.Span {
	inside := max(0, width-2)
	room := inside
	take := func(state job.State, least int) int {
		n := min(room, max(min(least, p.count[state]), p.count[state]*inside/p.total))
		room -= n
		return n
	}
	failed, running, cancelled := take(job.Failed, 1), take(job.Running, 1), take(job.Cancelled, 1)
	waiting := min(room, (p.count[job.Queued]+p.count[job.Held])*inside/p.total)
	succeeded := room - waiting
	if p.count[job.Succeeded] == 0 {
		succeeded, waiting = 0, room
	}
	marks := func(mark string, n int, state job.State) ui.Span {
		return ui.Span{Text: strings.Repeat(mark, n), Style: styleOf(state)}
	}
	return []ui.Span{
		{Text: "["}, marks("#", succeeded, job.Succeeded), marks("x", failed, job.Failed), marks("-", cancelled, job.Cancelled),
		marks(">", running, job.Running), marks(".", waiting, job.Queued), {Text: "]"},
	}
}

// drawJobs gives a failure's last line one of its own, where the screen is too narrow for both.
func (l Listing) drawJobs(screen ui.Screen, rows []row) string {
	lines := l.jobTable(rows).Lines(screen, rows)
	for i, r := range rows {
		if r.State() == job.Failed && !strings.Contains(lines[1+i], text.Safe(r.line)) && l.named {
			lines[1+i] += screen.Line(ui.Faint, "  "+r.line)
		}
	}
	return strings.Join(lines, "")
}

func (l Listing) jobTable(rows []row) ui.Table[row] {
	columns := []ui.Column[row]{
		{Heading: "STATE", Cell: func(r row) string { return string(r.State()) }, Style: func(r row) ui.Style { return styleOf(r.State()) }},
		{Heading: "TRIES", Cell: func(r row) string { return unlessZero(r.AttemptCount()) }, Right: true},
		{Heading: "GPU", Cell: func(r row) string { return gpuLabels(*r.Run) }, Most: 7},
		{Heading: "TIME", Cell: func(r row) string { return duration(r.seconds()) }, Right: true},
		{Heading: "PEAK", Cell: func(r row) string { return peak(*r.Run) }, Right: true},
		{Heading: "WHY", Cell: row.why, Most: 20},
	}
	columns = slices.Insert(columns, 1, slurmColumns()...)
	var parameters []ui.Column[row]
	for _, name := range parameterNames(rows) {
		parameters = append(parameters, ui.Column[row]{Heading: name, Cell: func(r row) string { return r.parameter(name) }, Most: 20})
	}
	id := []ui.Column[row]{{Heading: "ID", Cell: func(r row) string { return r.ID }}}
	name := []ui.Column[row]{{Heading: "NAME", Cell: row.NameOrEmpty, Most: 16}}
	command := []ui.Column[row]{{Heading: "COMMAND", Cell: func(r row) string { return strings.Join(r.Command, " ") }}}
	line := []ui.Column[row]{{Heading: "LAST LINE", Cell: row.lastWords}}

	const fewParameters = 4
	switch {
	case len(parameters) > fewParameters: // which would push the state off the screen
		columns = slices.Concat(id, columns, parameters, line)
	case len(parameters) > 0:
		columns = slices.Concat(id, parameters, columns, line)
	case l.named:
		command[0].Most = 20
		columns = slices.Concat(id, name, columns, line, command)
	default:
		columns = slices.Concat(id, name, columns, command)
	}
	return ui.Table[row]{Empty: none, Columns: columns}
}

// why is a failure's cause where that is known, or else how it ended, and then the kinds of its notes.
func (r row) why() string {
	words := r.noteKinds()
	if r.State() == job.Failed {
		cause := cmp.Or(string(r.Why()), text.OrEmpty(r.Signal), "exit "+strconv.Itoa(r.Status()))
		if r.wasRefused() {
			cause = "not-started"
		}
		words = append([]string{cause}, slices.DeleteFunc(words, func(kind string) bool { return repeats(kind, job.Why(cause)) })...)
	}
	return strings.Join(words, ",")
}

// wasRefused is true of a job that gpurun gave up on before its first start, as at --wait-timeout.
func (r row) wasRefused() bool {
	return r.EndedBy != nil && *r.EndedBy == report.Refusal && r.AttemptCount() == 0
}

// lastWords are gpurun's own for a job that has had no output.
func (r row) lastWords() string {
	if r.wasRefused() {
		return text.OrEmpty(r.Error)
	}
	return r.line
}

func styleOf(state job.State) ui.Style {
	return map[job.State]ui.Style{
		job.Succeeded: ui.Green, job.Failed: ui.Red, job.Running: ui.Blue, job.Held: ui.Yellow, job.Queued: ui.Faint, job.Cancelled: ui.Faint,
	}[state]
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}
