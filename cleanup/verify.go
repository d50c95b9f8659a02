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
	// leastPatience is what the driver gets to answer, however short the timeout.
	leastPatience = 2 * time.Second
	maxFailures   = 3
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
		bounded, cancel := context.WithTimeout(ctx, max(leastPatience, timeout-time.Since(began)))
		snapshot, err := read(bounded)
		cancel()
		switch {
		case errors.Is(ctx.Err(), context.Canceled) && err != nil:
			return c.interrupted(v)
		case err != nil:
			v = c.blind(err.Error())
			if failures++; failures < maxFailures {
				v.wait = toDeadline
			}
		default:
			v = c.judge(snapshot)
		}

		limit := map[wait]time.Duration{briefly: min(timeout, briefWait), toDeadline: timeout}[v.wait]
		left := limit - time.Since(began)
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

// blind is the verdict without the driver's word.
func (c Check) blind(why string) Verdict {
	v := Verdict{Outcome: Unverified, Reasons: []string{why}}
	c.judgeSurvivors(&v, nil)
	return v
}

func (c Check) interrupted(last Verdict) Verdict {
	v := c.blind("the wait was interrupted")
	v.Reasons, v.After = append(v.Reasons, last.Reasons...), last.After
	return v
}
