package launch

import (
	"context"
	"slices"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

const (
	// hurriedWait is all that the memory gets after Ctrl-C cut the clean-up short.
	hurriedWait = time.Second
	// slowVerdict is how long a verdict may take before that is told.
	slowVerdict = 2 * time.Second
)

// verify waits for the job's memory, and gets the verdict.
func (l Launcher) verify(ctx context.Context, r Request, g machine.Grant, job endedJob) cleanup.Verdict {
	check := job.check(r, g)
	if len(g.GPUs) == 0 {
		return check.Judge(placement.Snapshot{})
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if job.Hurried {
		defer time.AfterFunc(hurriedWait, cancel).Stop()
	}
	timeout := r.VerifyTimeout
	if len(job.Survivors) > 0 || job.Outrun {
		timeout = 0 // spent on waiting for them
	}
	slow := time.AfterFunc(slowVerdict, func() { l.Log.Info("verifying", "waiting for the GPU memory to come back; Ctrl-C skips this") })
	defer slow.Stop()
	return l.Driver.Verify(ctx, check, timeout)
}

// check gathers all that the supervisor and the monitor know of the job.
func (job endedJob) check(r Request, g machine.Grant) cleanup.Check {
	c := g.CheckAfter(job.top, job.Result)
	c.GPUs, c.Neighbours, c.During = job.Touched, job.Neighbours, job.Last
	_, _, delegated := delegation(r.Command)
	c.Delegated = delegated || job.unseenWork
	c.Processes = slices.Concat(job.Processes, c.Processes)
	return c
}

func survivors(o report.Outcome) (list []process.ID) {
	if o.Run == nil {
		return nil
	}
	for _, p := range o.Run.Result.Survivors {
		list = append(list, p.ID)
	}
	return list
}
