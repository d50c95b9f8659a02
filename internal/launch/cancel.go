package launch

import (
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report"
)

// byRoot is the kind of note for a running job that root has cancelled.
const byRoot monitor.Kind = "by-root"

func (job endedJob) cancelNote() []monitor.Note {
	if job.canceller == "" {
		return nil
	}
	return []monitor.Note{{Kind: byRoot, Text: "the job was " + report.CancelledBy(job.canceller)}}
}
