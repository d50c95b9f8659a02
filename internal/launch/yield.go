package launch

import (
	"fmt"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// A yield is a running job's being asked to give its GPUs back. It is zero if the job
// was not.
type yield struct {
	askedAt time.Time
	grace   machine.Limit
}

// yieldGrace is the house rule, unless the user gave a shorter --grace.
func yieldGrace(r Request, g machine.Grant) machine.Limit {
	limit := g.Limits.YieldGrace
	gaveShorter := r.GraceGiven && r.Grace <= limit.Value
	if limit.Value == 0 || gaveShorter {
		return machine.Limit{Value: r.Grace}
	}
	if limit.Rule == "" {
		limit.Rule = "the default yield_grace"
	}
	return limit
}

// longestGrace is the most time that the job can get to save, whatever ends it.
func (r Request) longestGrace(g machine.Grant) time.Duration {
	if !r.Preemptible {
		return r.Grace
	}
	return max(r.Grace, yieldGrace(r, g).Value)
}

// yieldOnDemand ends a borrower once a waiter needs its GPUs. Call stop when the job has
// ended.
func (l Launcher) yieldOnDemand(r Request, lease Lease, job Job) (stop func() yield) {
	if !r.Preemptible {
		return func() yield { return yield{} }
	}
	ended, result := make(chan struct{}), make(chan yield, 1)
	go func() {
		select {
		case <-ended:
			result <- yield{}
		case waiter := <-lease.Yield():
			y := yield{askedAt: l.Now(), grace: yieldGrace(r, lease.Grant)}
			job.TerminateWithin(y.grace.Value)
			l.sayYielding(y, lease.Grant, waiter)
			result <- y
		}
	}()
	return func() yield {
		close(ended)
		return <-result
	}
}

func (l Launcher) sayYielding(y yield, g machine.Grant, waiter machine.Job) {
	to := " to " + whoseJobs([]machine.Job{waiter})
	if waiter.Rule != "" {
		to = ", since " + waiter.Rule
	}
	line := fmt.Sprintf("yielding %s%s; the job has %s to save", placement.Describe(g.GPUs...), to, text.Duration(y.grace.Value))
	if y.grace.Rule != "" {
		line += " (" + y.grace.Rule + ")"
	}
	l.Log.Info("yield", line, ui.Field("waiter", waiter.ID), ui.Field("grace_seconds", y.grace.Value.Seconds()))
}

// interruptions are the signals by which a user has tried to end a running job.
type interruptions struct {
	terminated bool
	latest     time.Time
}

func (i *interruptions) add(s syscall.Signal, now time.Time) {
	i.terminated = i.terminated || s == syscall.SIGTERM
	i.latest = now
}

// overrule reports whether the user wants the job ended for good. A job may catch Ctrl-C
// and go on, so one that it has outlived by a whole grace does not count.
func (i interruptions) overrule(y yield, grace time.Duration) bool {
	return i.terminated || i.latest.After(y.askedAt.Add(-grace))
}

// yieldNote is for a borrower that did not leave within its grace.
func (job endedJob) yieldNote() []monitor.Note {
	killed := len(job.KilledHolders) > 0 || job.Status.Signal() == syscall.SIGKILL
	if job.endedBy() != report.Yield || !killed {
		return nil
	}
	grace := job.yield.grace
	line := fmt.Sprintf("the job needed SIGKILL %s after it was asked to yield, so it probably saved nothing; have it save on SIGTERM", text.Duration(grace.Value))
	if grace.Rule == "" {
		line += ", or raise --grace"
	}
	return []monitor.Note{{Kind: report.KilledAtYield, Text: line}}
}
