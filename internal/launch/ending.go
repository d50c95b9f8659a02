package launch

import (
	"context"
	"syscall"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/mend"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report"
)

// notStarted is the ending of an attempt whose command never ran.
var notStarted = mend.Ending{Kind: mend.Stopped}

// examine gathers the evidence on an attempt. Only one that failed costs any reading.
func (l Launcher) examine(ctx context.Context, r Request, g machine.Grant, ended endedJob, verdict cleanup.Verdict) mend.Ending {
	e := mend.Ending{
		Kind: ended.kind(), Lasted: ended.lasted, Asked: ended.asked, MayStillRun: len(ended.Survivors) > 0 || ended.Outrun,
		GPUs: len(g.GPUs), Guessed: r.LearnSize && r.sharesBySize(),
	}
	if e.Kind == mend.Limited {
		e.Limit = job.Why(ended.endedBy())
	}
	if e.Kind != mend.Failed {
		return e
	}
	e.Symptom = mend.SymptomOf(ended.output.Tail)
	e.Killed, e.HostKills = report.Code(ended.Status) == 128+int(syscall.SIGKILL), ended.oomKills()
	if e.Symptom == mend.OutOfGPUMemory {
		company := ended.company(verdict)
		e.Shared, e.Starved = company.Shared, company.Starved
	}
	e.Blamed = l.blame(ctx, g, e.Symptom)
	e.CanMove = canMove(r, g, e.Blamed)
	return e
}

func (job endedJob) kind() mend.Kind {
	switch by := job.endedBy(); {
	case by == report.Yield:
		return mend.Yielded
	case by.IsLimit():
		return mend.Limited
	case by != report.Itself || job.Err != nil || endedByUser(job.Status):
		return mend.Stopped
	case job.Status != report.OK:
		return mend.Failed
	}
	return mend.Succeeded
}

// portNote is for the one cause that neither gpurun nor the job's own message can mend.
func portNote(why job.Why) []monitor.Note {
	if why != job.PortInUse {
		return nil
	}
	return []monitor.Note{{Kind: monitor.Kind(why), Text: "a port that the job needs is in use; " + why.Remedy()}}
}
