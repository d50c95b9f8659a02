package launch

import (
	"slices"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/supervisor"
)

// moments is how soon a command that only starts the real work returns.
const moments = 5 * time.Second

// summary is the job's part of the outcome.
func (l Launcher) summary(r Request, ended endedJob, verdict cleanup.Verdict, why job.Why) report.Run {
	run := report.Run{
		Began: ended.began, Lasted: ended.lasted, Result: ended.Result, EndedBy: ended.endedBy(), Why: why,
		Verdict: verdict, Peaks: ended.Peaks, Notes: ended.Notes, Series: ended.Series, Hint: ended.hint(r, l.Log.Quiet),
	}
	run.LastLine = text.LastLine(ended.output.Tail)
	notes := ended.yieldNote()
	if ended.failedByItself() {
		notes = slices.Concat(ended.explainFailure(verdict.After), ended.oomNote())
	}
	notes = slices.Concat(notes, portNote(why), ended.cancelNote(), ended.outputNote(), ended.sharedMemoryNote())
	monitor.Say(l.Log, notes)
	run.Notes = slices.Concat(run.Notes, notes)
	return run
}

func (job endedJob) endedBy() report.EndedBy {
	if job.OverLimit {
		return report.MaxMemory
	}
	if job.Greedy {
		return report.Overrun
	}
	if job.EndedIdle {
		return report.IdleTimeout
	}
	switch job.Cause {
	case supervisor.Terminated:
		return job.terminatedBy()
	case supervisor.TimedOut:
		return report.TimeLimit
	case supervisor.Killed:
		return report.Keyboard
	}
	return report.Itself
}

// terminatedBy lets any other reason to end overrule a yield, which alone is not final.
func (job endedJob) terminatedBy() report.EndedBy {
	switch {
	case job.cancelled:
		return report.Cancel
	case !job.yielded:
		return report.Request
	case job.outOfTime:
		return report.TimeLimit
	}
	return report.Yield
}

func (job endedJob) failedByItself() bool {
	brokenPipe := report.Code(job.Status) == 128+int(syscall.SIGPIPE)
	return job.endedBy() == report.Itself && job.Status != report.OK && !brokenPipe && !endedByUser(job.Status)
}

// oomNote is for a job that failed. Its cgroup may hold more than the job, so only a
// death by SIGKILL is put down to the killer outright.
func (job endedJob) oomNote() []monitor.Note {
	kills := job.oomKills()
	if kills == 0 {
		return nil
	}
	line := "the kernel's out-of-memory killer ended the job"
	if report.Code(job.Status) != 128+int(syscall.SIGKILL) {
		line = "the kernel's out-of-memory killer ended " + text.Count(kills, "process", "processes") + " in the job's cgroup while it ran"
	}
	return []monitor.Note{{Kind: monitor.OOM, Text: line + "; the host's memory ran out, not the GPU's: try fewer data loaders, or less caching"}}
}

// endedByUser also accepts the exit code by which a shell reports such a signal.
func endedByUser(s report.Status) bool {
	signal := syscall.Signal(report.Code(s) - 128)
	return slices.Contains([]syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}, signal)
}

// hint is for a command that started its work in the background, and returned.
func (job endedJob) hint(r Request, quiet bool) string {
	returnedAtOnce := job.Err == nil && job.Status == report.OK && job.endedBy() == report.Itself && job.ranFor < moments
	switch {
	case !returnedAtOnce:
		return ""
	case len(job.EndedHolders) > 0:
		return "the command returned while a process of it still used the GPU; to let that finish, add --wait-children"
	case len(job.Leftovers) > 0 && isScript(r.Command) && !quiet:
		return "if the script starts its work with &, add --wait-children"
	}
	return ""
}
