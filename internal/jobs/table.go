package jobs

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// none stands for a figure that a job does not have.
const none = "-"

// Table lays ended jobs out, a line each.
func Table(screen ui.Screen, runs []history.Run) string {
	type run = history.Run
	log := func(r run) string { return text.OrEmpty(r.Log) }
	if screen.Width > 0 {
		log = func(run) string { return "" }
	}
	table := ui.Table[run]{Empty: none, Columns: []ui.Column[run]{
		{Heading: "STARTED", Cell: func(r run) string { return r.Started.Local().Format("Jan 02 15:04") }},
		{Heading: "ID", Cell: func(r run) string { return r.ID }},
		{Heading: "NAME", Cell: run.NameOrEmpty, Most: 20},
		{Heading: "WHY", Cell: why, Most: 20},
		{Heading: "WAIT", Cell: waited, Right: true},
		{Heading: "GPU", Cell: gpuLabels, Most: 7},
		{Heading: "TIME", Cell: func(r run) string { return duration(r.Seconds) }, Right: true},
		{Heading: "PEAK", Cell: peak, Right: true},
		{Heading: "EXIT", Cell: func(r run) string { return strconv.Itoa(r.ExitCode) }, Right: true},
		{Heading: "MEMORY", Cell: func(r run) string { return cmp.Or(text.OrEmpty(r.Memory), none) }},
		{Heading: "LOG", Cell: log},
		{Heading: "COMMAND", Cell: func(r run) string { return strings.Join(r.Command, " ") }},
	}}
	return table.Draw(screen, runs)
}

// why is what ended the job or made it fail, its restarts, and the kinds of its notes.
func why(j history.Run) string {
	var words []string
	switch {
	case j.Cancelled:
		words = append(words, "cancelled")
	case j.EndedBy != nil && *j.EndedBy != report.Itself:
		words = append(words, string(*j.EndedBy))
	case j.Why() != "":
		words = append(words, string(j.Why()))
	case j.Signal != nil:
		words = append(words, *j.Signal)
	}
	if j.Restarts > 0 {
		words = append(words, fmt.Sprint("restarts:", j.Restarts))
	}
	for _, n := range j.Notes {
		if !repeats(string(n.Kind), j.Why()) {
			words = append(words, string(n.Kind))
		}
	}
	return strings.Join(words, ",")
}

// repeats reports whether the kind of a note says no more than a failure's cause.
func repeats(kind string, cause job.Why) bool {
	if cause == job.HostOutOfMemory {
		return kind == string(monitor.OOM)
	}
	return kind == string(cause)
}

// waited leaves out the moment that any launch takes.
func waited(j history.Run) string {
	wait := waitOf(j)
	if wait < time.Second {
		return ""
	}
	return text.Duration(wait)
}

// waitOf counts a job that has not started as waiting until its end, or until now.
func waitOf(j history.Run) time.Duration {
	switch {
	case j.Waited != nil:
		return time.Duration(*j.Waited * float64(time.Second))
	case j.Live():
		return time.Since(j.QueuedAt())
	case j.Queued == nil || text.OrEmpty(j.EndedBy) == string(history.Lost):
		return 0
	}
	return j.EndedAt().Sub(j.QueuedAt())
}

func gpuLabels(j history.Run) string {
	labels := lists.Map(j.GPUs, func(g history.GPU) string { return g.Label })
	return cmp.Or(strings.Join(labels, ","), none)
}

func duration(seconds *float64) string {
	if seconds == nil {
		return none
	}
	return text.Duration(time.Duration(*seconds * float64(time.Second)))
}

func peak(j history.Run) string {
	bytes, known := history.Peak(j.GPUs)
	if !known {
		return none
	}
	return text.Bytes(bytes)
}
