package jobs

import (
	"context"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A row is what `gpurun jobs` shows of a job.
type row struct {
	*history.Run
	// line is the last of its own output, or "".
	line string
}

// rows reads what is stored on some jobs. The logs of some may be elsewhere, on a file
// system that does not answer, so those are optional.
func (k Known) rows(jobs job.List) ([]row, error) {
	runs, err := k.Runs(jobs)
	if err != nil {
		return nil, err
	}
	lines, _ := slowfs.Within(context.Background(), briefPatience, func() (map[string]string, error) { return linesInLogs(runs), nil })
	rows := make([]row, len(runs))
	for i, run := range runs {
		rows[i] = row{Run: &runs[i], line: lines[run.ID]}
		if run.LastLine != nil {
			rows[i].line = *run.LastLine
		}
	}
	return rows, nil
}

// linesInLogs has the last lines that are not stored, by ID. In a log that several jobs
// write, nothing tells whose a line is.
func linesInLogs(runs []history.Run) map[string]string {
	writers := map[string]int{}
	for _, run := range runs {
		if run.Waited != nil {
			writers[text.OrEmpty(run.Log)]++
		}
	}
	lines := map[string]string{}
	for _, run := range runs {
		if run.LastLine == nil && run.Waited != nil && run.Detached() && writers[*run.Log] == 1 {
			lines[run.ID] = lastLineOfLog(*run.Log)
		}
	}
	return lines
}

// seconds is how long it has run, or nil if it never started or that is not known.
func (r row) seconds() *float64 {
	switch {
	case r.AttemptCount() == 0:
		return nil
	case r.State() == job.Running:
		return new(ranFor(*r.Run, time.Now()).Round(time.Millisecond).Seconds())
	}
	return r.Seconds
}

// ranFor is for a job that is running. Its waits between attempts do not count.
func ranFor(run history.Run, now time.Time) time.Duration {
	return max(0, now.Sub(run.QueuedAt())-waitOf(run))
}

// exitCode is nil unless the job has ended.
func (r row) exitCode() *int {
	if r.Live() {
		return nil
	}
	return &r.ExitCode
}

func (r row) peakBytes() *int64 {
	if bytes, known := history.Peak(r.GPUs); known {
		return &bytes
	}
	return nil
}

func (r row) noteKinds() []string {
	return lists.Map(r.Notes, func(n monitor.Note) string { return string(n.Kind) })
}

func (r row) parameter(name string) string {
	named, _ := lists.Find(r.Parameters, func(p job.Parameter) bool { return p.Name == name })
	return named.Value
}

// parameterNames returns those that any of the rows has, in their order.
func parameterNames(rows []row) (names []string) {
	seen := map[string]bool{}
	for _, r := range rows {
		for _, p := range r.Parameters {
			if !seen[p.Name] {
				names, seen[p.Name] = append(names, p.Name), true
			}
		}
	}
	return names
}
