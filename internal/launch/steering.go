package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/steer"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/ui"
)

const (
	// crowdedOut is the hold of a run that was released, or was queued before --max-running was lowered.
	crowdedOut = "its sweep is at --max-running"
	// crowdLook is how often such a run counts the others, and crowdPatience how long that may take.
	crowdLook, crowdPatience = 300 * time.Millisecond, 10 * time.Second
)

// steering is a launch's side of `gpurun update`. It is used by one goroutine at a time:
// that of the wait, or that of limit.go while the job runs.
type steering struct {
	*steer.Listener
	// asked is the request of the current attempt, with the changes so far.
	asked   Request
	journal *journal
	log     *ui.Log
	fedRuns func(sweep string) ([]history.Run, error)
	crowded bool
}

func (l Launcher) newSteering(r Request, j *journal) *steering {
	s := &steering{Listener: steer.Deaf(), journal: j, log: l.Log, fedRuns: l.FedRuns}
	if l.Listen != nil {
		s.Listener = l.Listen(r.ID)
	}
	return s
}

// A checker returns the time limit that a request would have, or why it cannot be met.
type checker func(Request) (machine.Limit, error)

// settle returns a change that Apply can take, if the request may have it.
func settle(r Request, c job.Change, check checker) (job.Change, error) {
	if c.Resizes() && r.Count == 0 {
		return c, errors.New("it has no GPU, so it takes no --min-free")
	}
	if c.Extends {
		limit := r.TimeLimit
		if limit == 0 {
			imposed, _ := check(r)
			limit = imposed.Value
		}
		if limit == 0 {
			return c, errors.New("it has no time limit to add to")
		}
		c.TimeLimit, c.Extends = new(max(limit, limit+*c.TimeLimit)), false // the sum may overflow
	}
	if !c.Resizes() && c.TimeLimit == nil {
		return c, nil
	}
	r.Spec = c.Apply(r.Spec)
	limit, err := check(r)
	if err == nil && c.TimeLimit != nil && r.TimeLimit == 0 && limit.Value > 0 {
		err = fmt.Errorf("it must have a time limit, because of %s", limit.Rule)
	}
	return c, err
}

// withoutRules is the checker of a job that has no GPU, to which the house rules do not apply.
func withoutRules(r Request) (machine.Limit, error) { return machine.Limit{Value: r.TimeLimit}, nil }

// Settle returns a change as a sweep's feeder is to make it, if its later runs may have it.
func Settle(ctx context.Context, feed job.Submission, c job.Change) (job.Change, error) {
	m := machine.Open(machine.Config{DriverTimeout: feed.DriverTimeout})
	defer m.Close()
	var r Request
	r.Submission = feed
	return settle(r, c, func(r Request) (machine.Limit, error) {
		if r.Count == 0 {
			return withoutRules(r)
		}
		limit, err := m.Check(ctx, r.reservation())
		if fault, ok := errors.AsType[*machine.Error](err); ok && r.runsOnCPUAfter(fault) {
			return withoutRules(r)
		}
		return limit, err
	})
}

func (s *steering) adopt(c job.Change) {
	s.asked.Spec = c.Apply(s.asked.Spec)
	if changed := c.String(); changed != "" {
		s.log.Info("update", "updated: "+changed)
	}
}

// answerWaiting makes a change to a job that has not started, and has become put it in force.
func (s *steering) answerWaiting(ctx context.Context, call steer.Call, check checker, become func(job.Change)) steer.Answer {
	if call.Change.NeedsWaiter() && !s.asked.Wait {
		return steer.Refuse(errors.New("it is about to start"))
	}
	c, err := settle(s.asked, call.Change, check)
	if err != nil {
		return steer.Refuse(err)
	}
	if call.OnlyCheck {
		return steer.Answer{Change: c}
	}
	gaveUpPlace := s.asked.Held && s.asked.MaxRunning > 0
	s.adopt(c)
	if c.Held != nil {
		s.journal.held(ctx, *c.Held)
	}
	needsPlace := gaveUpPlace && c.Releases()
	if s.crowded || c.MaxRunning > 0 || needsPlace {
		s.lookAtCrowd(ctx, c)
	}
	become(c)
	return steer.Answer{Change: c}
}

// lookAtCrowd finds whether the run must wait for others of its sweep, and if so, looks
// again soon. In doubt it waits.
func (s *steering) lookAtCrowd(ctx context.Context, c job.Change) {
	id, sweep := s.asked.ID, s.asked.Sweep
	runs, err := slowfs.Within(ctx, crowdPatience, func() ([]history.Run, error) {
		if c.Releases() {
			// The feeder may be giving the run's place away. It answers only between two runs.
			_, _ = steer.Send(job.FeedOf(id), steer.Call{OnlyCheck: true, Only: []string{id}})
		}
		return s.fedRuns(sweep)
	})
	isReminded := s.crowded && c.String() != "" // by the reminder that is under way
	s.crowded = err != nil || runsBefore(s.asked, runs) >= s.asked.MaxRunning
	if s.crowded && !isReminded {
		s.Remind(crowdLook)
	}
}

// runsBefore counts the others that run, or have an earlier turn.
func runsBefore(r Request, runs []history.Run) (before int) {
	turn := r.Row.Queued
	if own := slices.IndexFunc(runs, func(run history.Run) bool { return run.ID == r.ID }); own >= 0 {
		turn = runs[own].Turn()
	}
	for _, other := range runs {
		waitsAhead := other.State() == job.Queued && other.Turn().Before(turn)
		isAhead := other.State() == job.Running || waitsAhead
		if other.ID != r.ID && isAhead {
			before++
		}
	}
	return before
}

// hold is why the job may not start, or "".
func (s *steering) hold() string {
	switch {
	case s.asked.Held:
		return queue.OnHold
	case s.crowded:
		return crowdedOut
	}
	return ""
}

// amendable lets a reservation be changed while it waits.
func (s *steering) amendable(ctx context.Context, m machine.Request, size *sizer) machine.Request {
	m.Hold, m.Amendments = s.hold(), s.Pending()
	m.Amend = func(w machine.Amendable) {
		check := func(r Request) (machine.Limit, error) { return w.Check(ctx, r.reservation()) }
		become := func(c job.Change) { w.Become(s.reservation(c, size)) }
		s.Serve(func(call steer.Call) steer.Answer { return s.answerWaiting(ctx, call, check, become) })
	}
	return m
}

// reservation keeps the size that has been learned, unless the change has another.
func (s *steering) reservation(c job.Change, size *sizer) machine.Request {
	r := s.asked
	if c.Resizes() {
		size.asked, size.now = r.GPUs, r.GPUs
	}
	r.GPUs = size.now
	m := r.reservation()
	m.Hold = s.hold()
	if r.LearnSize {
		m.Revise = size.again
	}
	return m
}

// awaitAside is the wait of a job that has no queue: for other jobs, and then for its release.
// It shows each new hold.
func (s *steering) awaitAside(ctx context.Context, others func(context.Context) error, show func(hold string)) error {
	following := make(chan error, 1)
	go func(done chan<- error) { done <- others(ctx) }(following)
	for following != nil || s.hold() != "" {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-following:
			if err != nil {
				return err
			}
			following = nil
		case <-s.Pending():
			s.Serve(func(call steer.Call) steer.Answer {
				return s.answerWaiting(ctx, call, withoutRules, func(job.Change) { show(s.hold()) })
			})
		}
	}
	return nil
}
