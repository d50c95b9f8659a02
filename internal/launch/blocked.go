package launch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A blockage is what a waiter waits for, and until when at most.
type blockage struct {
	text   string
	values []ui.Value
}

func blockageOf(e machine.Event, now time.Time) blockage {
	var parts []string
	if e.Reason != "" {
		parts = append(parts, e.Reason)
	}
	if len(e.InTheWay) > 0 {
		parts = append(parts, "waiting for "+whoseJobs(e.InTheWay))
	}
	var startsBy *time.Time
	if !e.Until.IsZero() {
		startsBy = &e.Until
		parts = append(parts, "it starts by "+text.ByTime(e.Until, now)+" if nobody else arrives")
	}
	values := []ui.Value{ui.Field("blocked_by", jobIDs(e.InTheWay)), ui.Field("starts_by", startsBy)}
	return blockage{text: strings.Join(parts, "; "), values: values}
}

func (l Launcher) sayAwaitingYield(e machine.Event) {
	what := "a borrower to save"
	switch {
	case slices.ContainsFunc(e.InTheWay, func(j machine.Job) bool { return !j.Preemptible }):
		what = text.Count(len(e.InTheWay), "idle job", "idle jobs") + " to be ended"
	case len(e.InTheWay) > 1:
		what = fmt.Sprintf("%d borrowers to save", len(e.InTheWay))
	}
	l.Log.Info("awaiting-yield", "waiting for "+what+": "+whoseJobs(e.InTheWay), ui.Field("jobs", jobIDs(e.InTheWay)))
}

// whoseJobs returns "ana's job 3fa85f64 (lr-0.1), bo's jobs 1b2c3d4e, 5f6a7b8c".
func whoseJobs(jobs []machine.Job) string {
	var owners []int
	titles := map[int][]string{}
	for _, j := range jobs {
		if titles[j.User] == nil {
			owners = append(owners, j.User)
		}
		titles[j.User] = append(titles[j.User], title(j))
	}
	var parts []string
	for _, owner := range owners {
		noun := "job"
		if len(titles[owner]) > 1 {
			noun = "jobs"
		}
		parts = append(parts, fmt.Sprintf("%s's %s %s", users.Name(owner), noun, text.List(titles[owner], maxNamed)))
	}
	return text.List(parts, maxNamed)
}

func title(j machine.Job) string {
	if j.Name == "" {
		return j.ID
	}
	return j.ID + " (" + text.Cut(j.Name, 24) + ")"
}

func jobIDs(jobs []machine.Job) []string {
	ids := []string{}
	for _, j := range jobs {
		ids = append(ids, j.ID)
	}
	return ids
}
