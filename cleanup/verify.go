package cleanup

import (
	"context"
	"errors"
	"time"

	"github.com/gpurun/gpurun/placement"
)

const (
	// briefWait is for memory that is more likely another user's.
	briefWait = 3 * time.Second
	// leastReadTimeout is what the driver gets to answer, however short the timeout.
	leastReadTimeout = 2 * time.Second
	maxFailures      = 3
)

// Verify polls until the job's memory is back, or waiting longer cannot help,
// or the timeout passes. If ctx is cancelled first, memory that is still
// outstanding is Unverified and not Held: it might yet have come back.
//
// read must return by the deadline of the context that it is given.
func (c Check) Verify(ctx context.Context, timeout time.Duration, read func(context.Context) (placement.Snapshot, error)) Verdict {
	return c.addDoubts(c.poll(ctx, timeout, read))
}

func (c Check) poll(ctx context.Context, timeout time.Duration, read func(context.Context) (placement.Snapshot, error)) Verdict {
	began := time.Now()
	failures := 0
	var v Verdict
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		bounded, cancel := context.WithTimeout(ctx, max(leastReadTimeout, timeout-time.Since(began)))
		snapshot, err := read(bounded)
		cancel()
		switch {
		case errors.Is(ctx.Err(), context.Canceled) && err != nil:
			return c.interrupted(v)
		case err != nil:
			v = c.withoutDriver(err.Error())
			failures++
			if failures < maxFailures {
				v.wait = toDeadline
			}
		default:
			v = c.judge(snapshot)
		}

		left := v.wait.limit(timeout) - time.Since(began)
		if left <= 0 {
			return v
		}
		select {
		case <-time.After(min(pause, left)):
		case <-ctx.Done():
			return c.interrupted(v)
		}
	}
}

func (w wait) limit(timeout time.Duration) time.Duration {
	switch w {
	case toDeadline:
		return timeout
	case briefly:
		return min(timeout, briefWait)
	}
	return 0
}

// withoutDriver is the verdict when there is no snapshot.
func (c Check) withoutDriver(why string) Verdict {
	v := Verdict{Outcome: Unverified, Reasons: []string{why}}
	c.judgeSurvivors(&v, nil)
	return v
}

func (c Check) interrupted(last Verdict) Verdict {
	v := c.withoutDriver("the wait was interrupted")
	v.Reasons = append(v.Reasons, last.Reasons...)
	v.After = last.After
	return v
}
