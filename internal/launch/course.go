package launch

import (
	"time"

	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/supervisor"
)

// A course is what happens to a job from its start until its processes are gone.
type course struct {
	l     Launcher
	r     Request
	lease Lease
	job   Job
	limit *runningLimit

	watching    *monitor.Monitor
	endingSince time.Time
	interrupted interruptions
}

// follow watches a job that has been started, and returns when it has ended.
func (c *course) follow(start report.Start, p parts) endedJob {
	soFar := report.Outcome{Job: c.r.Job, Start: &start}
	p.journal.tell(notify.Start, soFar)
	onIdle := func() { p.journal.tell(notify.Idle, soFar) }

	began := c.l.Now()
	c.watching = monitor.Start(withContainer(c.job, c.l.monitoring(c.r, c.lease, c.job, p.account, onIdle)))
	stopYielding := c.l.yieldOnDemand(c.r, c.lease, c.job)
	stopSteering := c.limit.serve(p.steering, c.lease, c.job, began)
	result := c.job.Wait()
	stopSteering()

	ended := endedJob{Result: result, top: c.job.PID(), began: began, lasted: c.l.Now().Sub(began)}
	ended.explainFailure, ended.company = c.watching.ExplainFailure, c.watching.Company
	ended.yield = stopYielding()
	ended.yielded = !ended.yield.askedAt.IsZero() && !c.interrupted.overrule(ended.yield, c.r.Grace)
	ended.outOfTime = c.limit.isUsedUp(ended.lasted)
	ended.Findings = c.watching.Stop()
	ended.cancelled, ended.canceller = p.signals.wasCancelled()
	ended.asked = ended.cancelled || !c.interrupted.latest.IsZero()
	if c.endingSince.IsZero() {
		c.endingSince = c.l.Now()
		c.lease.Ending(c.endingSince.Add(c.r.VerifyTimeout))
	}
	ended.ranFor = c.endingSince.Sub(began)
	return ended
}

// hear takes the supervisor's events, which come while follow waits for the job.
func (c *course) hear(e supervisor.Event) {
	if e.Kind == supervisor.Ending {
		c.endingSince = c.l.Now()
		c.watching.Ending()
		c.lease.Ending(e.Deadline.Add(c.r.VerifyTimeout))
	}
	if e.Kind == supervisor.Signalled {
		c.interrupted.add(e.Signal, c.l.Now())
	}
	c.limit.hear(e)
	c.l.announce(e, c.limit.request, c.lease.Grant)
}
