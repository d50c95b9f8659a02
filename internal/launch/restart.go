package launch

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/placement/machine"
)

// restartsVariable tells a borrower how often it has run before.
const restartsVariable = "GPURUN_JOB_RESTARTS"

// liveToTheEnd is live, again for as long as the job yields.
func (l Launcher) liveToTheEnd(r Request, p parts) (report.Outcome, Claim) {
	var backoff Backoff
	for {
		outcome, claim := l.live(r, p)
		if !l.runsAgain(outcome) {
			return outcome, claim
		}
		claim.Requeue()
		p.keeper.close()

		pause := backoff.Next(outcome.Run.Lasted)
		outcome.SayYielded(l.Log, pause)
		r = r.again(outcome.Again(l.Now()), pause)
		p.journal.requeued(p.signals.beforeRestart(), r.Job)
		p.journal.tell(notify.Yield, report.Outcome{Job: r.Job})
	}
}

func (l Launcher) runsAgain(o report.Outcome) bool {
	if o.Run == nil || o.Run.EndedBy != report.Yield {
		return false
	}
	mayStillRun := len(o.Run.Result.Survivors) > 0 || o.Run.Result.Outrun
	if mayStillRun {
		l.Log.Warn("not-restarted", "the job is not run again, since part of it may still be running")
	}
	return !mayStillRun
}

// again returns the request for a borrower's next run. What was for getting it started
// is over: it must not now be dropped, nor go on without a GPU.
func (r Request) again(job report.Job, pause time.Duration) Request {
	r.Job, r.pause = job, pause
	r.WaitTimeout, r.AllowCPU = NoTimeout, false
	return r
}

func (r Request) isRestart() bool { return r.Yielded.Runs > 0 }

// borrowing adds a borrower's terms to its reservation.
func (r Request) borrowing(m machine.Request) machine.Request {
	m.Preemptible, m.Restarts, m.Borrowed = r.Preemptible, r.Yielded.Runs, r.Yielded.Lasted
	if r.pause > 0 {
		m.Ready = r.backOff
	}
	return m
}

func (r Request) backOff(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(time.Until(r.Queued.Add(r.pause))):
		return nil
	}
}

// timeLeft is the part of the time limit that earlier runs have left, or zero for none.
func (r Request) timeLeft() time.Duration {
	if r.TimeLimit == 0 {
		return 0
	}
	return max(time.Nanosecond, r.TimeLimit-r.Yielded.Lasted)
}

// withRestarts gives a borrower its count, in place of any that it inherited.
func (r Request) withRestarts(env []string) []string {
	if !r.Preemptible {
		return env
	}
	env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, restartsVariable+"=") })
	return append(env, restartsVariable+"="+strconv.Itoa(r.Yielded.Runs))
}
