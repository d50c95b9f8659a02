package report

import (
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ui"
)

// A Sweep is the outcome of a whole sweep. Its Err is that of the first run to fail.
type Sweep struct {
	Outcome
	// Runs is how many it has. Ended is empty until it is over.
	Runs  int
	Ended job.List
}

// A sweepDocument is a job's report, and how the runs have fared.
type sweepDocument struct {
	document
	Runs struct {
		Total     int `json:"total"`
		Succeeded int `json:"succeeded"`
		Failed    int `json:"failed"`
		Cancelled int `json:"cancelled"`
	} `json:"runs"`
}

// JSON returns the report.
func (s Sweep) JSON() []byte {
	count := map[job.State]int{}
	for _, run := range s.Ended {
		count[run.State]++
	}
	d := sweepDocument{document: s.document()}
	d.Runs.Total, d.Runs.Succeeded, d.Runs.Failed, d.Runs.Cancelled = s.Runs, count[job.Succeeded], count[job.Failed], count[job.Cancelled]
	if len(s.Ended) > 0 {
		d.ExitCode, d.Seconds = new(Code(s.Status())), new(seconds(time.Since(s.Queued)))
		d.Cancelled = count[job.Cancelled] > 0 && count[job.Failed] == 0
	}
	return ui.JSON(d, true)
}

// ErrCancelled ends a run that was cancelled before it had a gpurun of its own.
var ErrCancelled = CancelledWhileQueued("", "the job was not started")
