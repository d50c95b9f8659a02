package launch

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/mend"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// restartsVariable tells a job how often it has run before.
const restartsVariable = "GPURUN_JOB_RESTARTS"

// liveToTheEnd is live, again for as long as the job is to run again.
func (l Launcher) liveToTheEnd(r Request, p parts) (report.Outcome, Claim) {
	for {
		p.steering.asked = r
		outcome, ending, claim := l.live(r, p)
		r = p.steering.asked
		next := mend.Decide(r.Unattended, r.past, ending)
		if next.Again == "" {
			l.sayWithheld(next.Withheld, ending)
			return outcome, claim
		}
		claim.Requeue()
		p.keeper.close()

		l.sayAgain(outcome, next)
		r = r.again(outcome.Again(l.Now()), next, ending)
		p.journal.requeued(p.signals.beforeRestart(), r.Job)
		if next.Again == mend.Yield {
			p.journal.tell(notify.Yield, report.Outcome{Job: r.Job})
		}
	}
}

// excuse says why a failure is not the job's own.
func excuse(reason mend.Reason) string {
	switch reason {
	case mend.WrongGuess:
		return "the size that --min-free auto guessed was too small"
	case mend.GreedyNeighbour:
		return "a neighbour took memory that it had reserved"
	}
	return "its GPU failed it"
}

func (l Launcher) sayAgain(o report.Outcome, next mend.Decision) {
	switch next.Again {
	case mend.Yield:
		o.SayYielded(l.Log, next.Pause)
	case mend.Retry:
		o.SayFailed(l.Log, "retry", fmt.Sprintf("retry %d of %d in %s", next.Past.Retries, o.Retries(), text.Duration(next.Pause)), next.Pause)
	case mend.BadCard:
		o.SayFailed(l.Log, "mend", "running it again on another GPU, since "+excuse(next.Again), next.Pause)
	default:
		o.SayFailed(l.Log, "mend", "running it again on a GPU of its own, since "+excuse(next.Again), next.Pause)
	}
}

func (l Launcher) sayWithheld(reason mend.Reason, e mend.Ending) {
	switch {
	case reason == "":
	case e.MayStillRun:
		l.Log.Warn("not-restarted", "the job is not run again, since part of it may still be running")
	default:
		line := "%s, but the job is not run again: after %s a second start could overwrite a checkpoint; --retry 1 allows that"
		l.Log.Warn("not-restarted", fmt.Sprintf(line, excuse(reason), text.Duration(mend.ShortRun)))
	}
}

// again returns the request for the next attempt. What was for getting it started is over:
// it must not now be dropped, nor go on without the GPUs that it had.
func (r Request) again(queued report.Job, next mend.Decision, last mend.Ending) Request {
	queued.Spec = r.Spec // its size and time limit are settled anew
	r.Job, r.past, r.pause = queued, next.Past, next.Pause
	r.WaitTimeout, r.AllowCPU = job.NoTimeout, false
	if last.GPUs == 0 {
		r.Count = 0
	}
	if r.past.Alone {
		r.Exclusive, r.LearnSize = true, false
	}
	return r
}

func (r Request) isRestart() bool { return r.Earlier.Runs > 0 }

// restarting adds to a reservation what follows from borrowing, and from earlier attempts.
func (r Request) restarting(m machine.Request) machine.Request {
	m.Preemptible, m.Restarts, m.Borrowed = r.Preemptible, r.Earlier.Runs, r.borrowed()
	m.Avoid = placement.UUIDs(blamedGPUs(r.past.Left))
	// A card of its own is no help if it is smaller than what the job has held.
	if r.past.Alone && r.Size == nil && r.Count == 1 {
		m.Need.Bytes = max(m.Need.Bytes, r.Earlier.Peak)
	}
	if r.pause > 0 {
		m.Ready = r.backOff
	}
	return m
}

// borrowed is the part of its time limit that a borrower has used. Any other job has the
// whole for each attempt, as it may have to start from the beginning.
func (r Request) borrowed() time.Duration {
	if !r.Preemptible {
		return 0
	}
	return r.Earlier.Lasted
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
	return max(time.Nanosecond, r.TimeLimit-r.borrowed())
}

// withRestarts gives a job that may run again its count, in place of any that it inherited.
func (r Request) withRestarts(env []string) []string {
	if !r.Preemptible && r.Retries() == 0 && !r.isRestart() {
		return env
	}
	env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, restartsVariable+"=") })
	return append(env, restartsVariable+"="+strconv.Itoa(r.Earlier.Runs))
}
