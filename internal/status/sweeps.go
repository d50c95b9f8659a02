package status

import (
	"cmp"
	"fmt"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/queue"
)

// addAside lists a job that has no GPU, or a sweep's runs that are not in the queue yet.
func (s *Status) addAside(e ledger.Entry) {
	if !e.Queued() {
		s.Jobs = append(s.Jobs, runningJob(e, s.at))
		return
	}
	progress := e.Note.Progress
	if progress.Hold == "" {
		return // it is about to say
	}
	queued := queuedJob(queue.Place{Entry: e}, len(s.Queue)+1)
	queued.Wants, queued.Held, queued.Runs = "no GPU", &progress.Hold, max(1, progress.Runs)
	if e.IsFeeder() {
		queued.Wants = progress.Hold
	}
	s.Queue = append(s.Queue, queued)
}

// queued counts the jobs that wait. Another host's release may not say how many an entry stands for.
func (s Status) queued() (jobs int) {
	for _, j := range s.Queue {
		jobs += max(1, j.Runs)
	}
	return jobs
}

// queueLines has one line for the waiting runs of each sweep, in the place of the first.
func (s Status) queueLines() (lines []QueuedJob) {
	type sweep struct{ user, feed string }
	places := map[sweep]int{}
	for _, j := range s.Queue {
		of := sweep{j.User, cmp.Or(job.FeedOf(j.ID), j.ID)}
		at, seen := places[of]
		if !seen {
			places[of] = len(lines)
			lines = append(lines, j)
			continue
		}
		line := &lines[at]
		line.ID, line.Runs = of.feed, line.Runs+j.Runs
		// The feeder has the command with its placeholders.
		if j.ID == of.feed {
			line.Command, line.Since = j.Command, j.Since
		}
	}
	return lines
}

// runsIfMany is for a column that only a sweep needs.
func (j QueuedJob) runsIfMany() string {
	if j.Runs <= 1 {
		return ""
	}
	return fmt.Sprint(j.Runs)
}

// hasGaps reports whether a waiter before the last that is shown has no line.
func (s Status) hasGaps(shown, lines []QueuedJob) bool {
	last := shown[len(shown)-1]
	before := lists.Filter(s.Queue, func(j QueuedJob) bool { return j.Place < last.Place })
	return last.Place != lines[len(shown)-1].Place || len(before) < last.Place-1
}
