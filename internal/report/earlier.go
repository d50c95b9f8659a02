package report

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	// KilledAtYield is the kind of note for a borrower that did not yield in time.
	KilledAtYield monitor.Kind = "killed-at-yield"
	// maxSeries bounds the points of a job, however often it runs.
	maxSeries = 128
)

// Earlier sums up the attempts that ended in a yield, or failed and were made again. To its
// user they are all one job with the attempt that follows.
type Earlier struct {
	Runs int
	// Queued and Started are those of the first run.
	Queued, Started time.Time
	Waited, Lasted  time.Duration
	// Peak is the most that was seen on any GPU, or 0.
	Peak     int64
	notes    []monitor.Note
	series   []monitor.Point
	last     lastRun
	attempts []job.Attempt
}

// A lastRun is what the report says of a job's GPUs until it has others.
type lastRun struct {
	gpus    []history.GPU
	memory  *string
	reasons []string
}

// Again returns the job as it queues for another attempt.
func (o Outcome) Again(now time.Time) Job {
	whole := o.whole()
	j := o.Job
	j.Queued = now
	j.Earlier = Earlier{
		Runs: o.Earlier.Runs + 1, Queued: o.firstQueued(), Started: o.firstStarted(),
		Waited: whole.Start.Waited, Lasted: whole.Run.Lasted,
		Peak: slices.Max(append([]int64{o.Earlier.Peak}, whole.Run.Peaks...)), notes: whole.Run.Notes, series: whole.Run.Series,
		last:     lastRun{gpus: whole.gpus(), memory: whole.memory(), reasons: whole.Run.Verdict.Reasons},
		attempts: o.attempts(),
	}
	return j
}

// attempts are the starts of the command that have ended.
func (o Outcome) attempts() []job.Attempt {
	if o.Run == nil {
		return o.Earlier.attempts
	}
	endedBy, _ := o.endedBy()
	return append(slices.Clip(o.Earlier.attempts), job.Attempt{
		Started: o.Run.Began, Seconds: seconds(o.Run.Lasted), GPUs: append([]string{}, placement.UUIDs(o.Start.GPUs)...),
		ExitCode: Code(o.Status()), EndedBy: string(endedBy), Why: o.Run.Why,
	})
}

// whole returns the outcome with the earlier runs counted in.
func (o Outcome) whole() Outcome {
	earlier := o.Earlier
	if earlier.Runs == 0 || o.Start == nil {
		return o
	}
	o.Start = &Start{Choice: o.Start.Choice, Waited: earlier.Waited + o.Start.Waited}
	if o.Run == nil {
		return o
	}
	run := *o.Run
	run.Lasted += earlier.Lasted
	run.Notes = earlier.notesWith(run.Notes)
	run.Series = earlier.seriesWith(run.Series)
	// A last run that was brief must not teach --min-free auto too small a size.
	run.Peaks = slices.Clone(run.Peaks)
	if len(run.Peaks) > 0 && earlier.Peak > max(0, slices.Max(run.Peaks)) {
		run.Peaks[0] = earlier.Peak
	}
	o.Run = &run
	return o
}

// notesWith keeps the latest note of each kind.
func (e Earlier) notesWith(latest []monitor.Note) []monitor.Note {
	kept := slices.DeleteFunc(slices.Clone(e.notes), func(old monitor.Note) bool {
		return slices.ContainsFunc(latest, func(n monitor.Note) bool { return n.Kind == old.Kind })
	})
	return append(kept, latest...)
}

// seriesWith joins the runs end to end, and drops every other point once there are too many.
func (e Earlier) seriesWith(latest []monitor.Point) []monitor.Point {
	series := slices.Clone(e.series)
	for _, p := range latest {
		p.Seconds += seconds(e.Lasted)
		series = append(series, p)
	}
	if len(series) <= maxSeries {
		return series
	}
	var thinned []monitor.Point
	for pair := range slices.Chunk(series, 2) {
		thinned = append(thinned, pair[0])
	}
	return thinned
}

func (o Outcome) firstQueued() time.Time {
	if o.Earlier.Runs > 0 {
		return o.Earlier.Queued
	}
	return o.Queued
}

// firstStarted is when it was queued, for a job that has never started.
func (o Outcome) firstStarted() time.Time {
	switch {
	case o.Earlier.Runs > 0:
		return o.Earlier.Started
	case o.Start != nil:
		return o.Queued.Add(o.Start.Waited)
	}
	return o.Queued
}

// restarts is the GPURUN_JOB_RESTARTS of its latest run.
func (o Outcome) restarts() int {
	if o.Start == nil {
		return max(0, o.Earlier.Runs-1)
	}
	return o.Earlier.Runs
}

// borrowed is how long it has run on lent GPUs.
func (o Outcome) borrowed() time.Duration {
	switch {
	case !o.Preemptible:
		return 0
	case o.Run == nil:
		return o.Earlier.Lasted
	}
	return o.Earlier.Lasted + o.Run.Lasted
}

// betweenRuns reports whether a job has run, and has got no GPUs since.
func (o Outcome) betweenRuns() bool { return o.Earlier.Runs > 0 && o.Start == nil }

// endedInQueue reports whether a job that has run never got to run again.
func (o Outcome) endedInQueue() bool { return o.Earlier.Runs > 0 && o.Run == nil && o.isOver() }

// SayYielded writes the end line of a run that the job will follow with another, after
// a pause.
func (o Outcome) SayYielded(log *ui.Log, pause time.Duration) {
	run := o.Run
	line := "yielded after " + text.Duration(run.Lasted) + " (" + describeStatus(run.Result) + "), " + DescribeVerdict(o.Start.GPUs, run.Verdict)
	line += "; queueing again"
	if pause > 0 {
		line += " in " + text.Duration(pause) + ", as its runs keep being cut short"
	}
	values := []ui.Value{
		ui.Field("restarts", o.restarts()), ui.Field("borrowed_seconds", seconds(o.borrowed())), ui.Field("pause_seconds", seconds(pause)),
		ui.Field("memory", o.memory()), ui.Field("gpus", o.gpus()),
	}
	sayVerdict(log, "yielded", line, run.Verdict, values)
}

// SayFailed writes the end line of an attempt that failed, and how the job goes on.
func (o Outcome) SayFailed(log *ui.Log, event, next string, pause time.Duration) {
	run := o.Run
	line := describeStatus(run.Result) + " after " + text.Duration(run.Lasted)
	if run.Why != "" {
		line += " (" + string(run.Why) + ")"
	}
	if o.memory() != nil {
		line += ", " + DescribeVerdict(o.Start.GPUs, run.Verdict)
	}
	log.Warn(event, line+"; "+next,
		ui.Field("exit_code", Code(o.Status())), ui.Field("why", text.OrNull(string(run.Why))), ui.Field("restarts", o.restarts()),
		ui.Field("pause_seconds", seconds(pause)), ui.Field("memory", o.memory()), ui.Field("gpus", o.gpus()))
}
