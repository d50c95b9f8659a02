package task

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/batch"
	"github.com/gpurun/gpurun/internal/slurm/client"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/supervisor"
)

// never is further off than any time limit.
const never = 100 * 365 * 24 * time.Hour

// A limit asks the job to end a whole grace before Slurm's time limit. That may be changed
// while the job runs, so it asks Slurm when the end seems near.
type limit struct {
	spec     job.Spec
	began    time.Time
	warnings chan os.Signal

	mu      sync.Mutex
	reached bool
	running launch.Job
}

func newLimit(spec job.Spec) *limit {
	l := &limit{spec: spec, began: time.Now(), warnings: make(chan os.Signal, 1)}
	signal.Notify(l.warnings, batch.Warning)
	return l
}

// watch returns once the limit has been reached.
func (l *limit) watch(id string, log *ui.Log) {
	// deadline is Slurm's, as far as that is known.
	deadline, look := l.began.Add(never), l.began.Add(never)
	if after, needed := batch.FirstLook(l.spec); needed {
		look = l.began.Add(after)
	}
	if l.spec.TimeLimit > 0 {
		deadline = l.began.Add(batch.Limit(l.spec))
	}
	for isLast := false; !isLast; {
		select {
		case <-time.After(time.Until(look)):
		case <-l.warnings:
			if warned := time.Now().Add(batch.WarningAhead(l.spec)); warned.Before(deadline) {
				deadline = warned
			}
		}
		deadline = ask(id, deadline, l.spec.Grace)
		look, isLast = nextLook(time.Now(), deadline, l.spec.Grace)
	}
	time.Sleep(time.Until(look))
	log.Warn("time-limit", "ending the job: Slurm's time limit is in "+text.Duration(max(0, time.Until(deadline).Round(time.Second))))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reached = true
	if l.running != nil {
		l.running.Terminate()
	}
}

// ask returns Slurm's deadline, or the known one if waiting for that would use up grace.
func ask(id string, known time.Time, grace time.Duration) time.Time {
	ctx, cancel := context.WithDeadline(context.Background(), known.Add(-grace-time.Second))
	defer cancel()
	asked := time.Now()
	now, err := client.ReadProgress(ctx, id)
	switch {
	case err != nil:
		return known
	case now.Limited:
		return asked.Add(now.Left)
	}
	return asked.Add(never)
}

// nextLook returns when to ask Slurm again, or if there is no time for that when to end the job.
func nextLook(now, deadline time.Time, grace time.Duration) (at time.Time, isLast bool) {
	end := deadline.Add(-grace - batch.Slack)
	if look := end.Add(-client.Patience); look.Sub(now) > client.Patience {
		return look, false
	}
	return end, true
}

// start starts an attempt under the limit.
func (l *limit) start(j launch.Job, c supervisor.Command) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reached {
		return report.Failure{Err: errors.New("the time limit is too near to start the job"), Status: report.AtLimit, EndedBy: report.TimeLimit}
	}
	c.Withhold = append(c.Withhold, batch.Warning)
	err := j.Start(c)
	if err == nil {
		l.running = j
	}
	return err
}

// ended takes the cause of an attempt's end, and returns the true one.
func (l *limit) ended(cause supervisor.Cause) supervisor.Cause {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = nil
	if l.reached && cause == supervisor.Terminated {
		return supervisor.TimedOut
	}
	return cause
}
