package launch

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/steer"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// A runningLimit is the time limit of a job that runs, which `gpurun update` may change.
// Its methods are for the goroutine that waits for the job.
type runningLimit struct {
	// request has the limit that the keeper goes by.
	request Request
	// confirmed gets a token when the keeper has taken a limit, and is closed once it takes no more.
	confirmed chan struct{}
	isFinal   bool
}

func newRunningLimit(r Request) *runningLimit {
	return &runningLimit{request: r, confirmed: make(chan struct{}, 1)}
}

func (l *runningLimit) hear(e supervisor.Event) {
	if e.Kind == supervisor.Ending {
		l.finish()
	}
	if e.Kind != supervisor.LimitSet || l.isFinal {
		return
	}
	l.request.TimeLimit = 0
	if e.TimeLimit > 0 {
		l.request.TimeLimit = e.TimeLimit + l.request.borrowed()
	}
	l.confirmed <- struct{}{}
}

func (l *runningLimit) finish() {
	if !l.isFinal {
		l.isFinal = true
		close(l.confirmed)
	}
}

// isUsedUp reports whether an attempt that lasted so long has left none of it.
func (l *runningLimit) isUsedUp(lasted time.Duration) bool {
	return l.request.TimeLimit > 0 && lasted >= l.request.timeLeft()
}

// serve answers calls until stop has returned.
func (l *runningLimit) serve(s *steering, lease Lease, job Job, began time.Time) (stop func()) {
	running := &runningJob{steering: s, request: l.request, lease: lease, job: job, began: began, confirmed: l.confirmed}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-s.Pending():
				s.Serve(running.answer)
			}
		}
	}()
	return func() {
		l.finish()
		close(stopping)
		<-stopped
	}
}

// A runningJob is what it takes to change a limit.
type runningJob struct {
	*steering
	request   Request
	lease     Lease
	job       Job
	began     time.Time
	confirmed <-chan struct{}
}

func (j *runningJob) answer(call steer.Call) steer.Answer {
	c, err := settle(j.request, job.Change{TimeLimit: call.Change.TimeLimit, Extends: call.Change.Extends}, j.check)
	if err != nil {
		return steer.Refuse(err)
	}
	if call.OnlyCheck || c.TimeLimit == nil {
		return steer.Answer{Change: c, Started: true}
	}
	changed := j.request
	changed.Spec = c.Apply(changed.Spec)
	left := changed.timeLeft()
	j.job.SetTimeLimit(left)
	if _, holds := <-j.confirmed; !holds {
		return steer.Answer{Ended: true}
	}
	j.request = changed
	j.lease.SetTimeLimit(left)
	j.adopt(c)
	return steer.Answer{Change: c, Started: true, OutOfTime: left > 0 && time.Since(j.began) >= left}
}

// check goes by the house rules as they are now. A job may always keep or shorten its limit.
func (j *runningJob) check(r Request) (machine.Limit, error) {
	old := j.request.TimeLimit
	isLonger := r.TimeLimit == 0 || r.TimeLimit > old
	if old <= 0 || !isLonger || len(j.lease.GPUs) == 0 {
		return withoutRules(r)
	}
	rules := policy.Load(context.Background()).For(os.Geteuid())
	limit, err := rules.TimeLimit(r.TimeLimit)
	if err != nil || limit.Value != r.TimeLimit {
		return machine.Limit{Value: limit.Value, Rule: limit.Rule.String()}, err
	}
	now := time.Now()
	for _, x := range rules.Bars(j.lease.Before.GPUs, r.TimeLimit, now) {
		// A borrower is ended when a rule begins.
		timeIsUpBefore := r.TimeLimit > 0 && !j.began.Add(r.timeLeft()).After(x.From)
		endsBefore := r.Preemptible || timeIsUpBefore
		isSpared := x.From.After(now) && endsBefore
		if !isSpared && slices.Contains(placement.UUIDs(j.lease.GPUs), x.GPU.UUID) {
			return machine.Limit{}, fmt.Errorf("its %s is %s (%s)", placement.Describe(x.GPU), x.Text, x.Rule)
		}
	}
	return withoutRules(r)
}
