package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// acquire gets a job its lease. It returns the request with its size and its time
// limit settled.
func (l Launcher) acquire(ctx context.Context, r Request, p parts) (Request, Lease, error) {
	after, err := l.dependencies(ctx, r)
	if err != nil {
		return r, Lease{}, err
	}
	if r.Count == 0 {
		lease, err := l.acquireNoGPU(ctx, r, p, after)
		return p.steering.asked, lease, err
	}
	size := &sizer{log: l.Log, past: p.journal.history, asked: r.GPUs, now: r.GPUs}
	lease, err := l.reserveSized(ctx, r, p, size, after)
	if err != nil {
		return r, Lease{}, err
	}
	if len(lease.GPUs) == 0 {
		lease, err = l.acquireNoGPU(ctx, r, p, after)
		return p.steering.asked, lease, err
	}
	r = p.steering.asked
	r.GPUs = size.now
	r.TimeLimit = cmp.Or(lease.Limits.TimeLimit.Value, r.TimeLimit)
	return r, lease, nil
}

func (l Launcher) reserveSized(ctx context.Context, r Request, p parts, size *sizer, after dependencies) (Lease, error) {
	// A restart learns in the queue, where a fault of the driver does not end it.
	if r.LearnSize && !r.isRestart() {
		err := size.first(ctx, l.Driver)
		willNotWait := r.AllowCPU || ctx.Err() != nil
		if err != nil && willNotWait {
			return l.withoutGPUs(ctx, r, err)
		}
		// The reservation meets the same fault, and knows whether to wait for it to pass.
		size.now.Exclusive = size.now.Exclusive || err != nil
		r.GPUs = size.now
	}
	request := r.reservation()
	if r.LearnSize {
		request.Revise = size.again
	}
	if len(after.pending) > 0 {
		request.After, request.Ready = after.pending, after.await
	}
	return l.reserve(ctx, r, p, p.steering.amendable(ctx, request, size))
}

// reserve finds the GPUs, queueing if asked to.
func (l Launcher) reserve(ctx context.Context, r Request, p parts, request machine.Request) (Lease, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	line := &queueLine{log: l.Log, now: l.Now, id: r.ID, since: r.Queued}
	request.Root = p.keeper.id
	request.Notify = func(e machine.Event) {
		if e.Kind == machine.Queued && !request.DryRun {
			if err := checkLimit(); err != nil {
				fail(fmt.Errorf("the job could never leave the queue: %w", err))
				return
			}
			l.sayWhyQueued(ctx, r, request.After, e)
			if err := p.journal.queued(ctx); err != nil {
				fail(err)
			}
		}
		l.hearReservation(ctx, e, p.keeper, line)
	}

	lease, err := l.Ledger.Reserve(ctx, request)
	line.stop()
	if err != nil {
		return l.withoutGPUs(ctx, r, err)
	}
	if cause := context.Cause(ctx); cause != nil {
		lease.Release()
		return Lease{}, cause
	}
	l.sayRatings(lease.Ratings)
	for _, w := range lease.Warnings {
		l.warn(w)
	}
	return lease, nil
}

func (l Launcher) hearReservation(ctx context.Context, e machine.Event, keeper *keeper, line *queueLine) {
	switch e.Kind {
	case machine.SlowDriver:
		l.Log.Info("driver", "waiting for the NVIDIA driver")
	case machine.Warned:
		l.warn(e.Warning)
	case machine.AwaitingEnd:
		l.sayAwaitingEnd(e)
	case machine.AwaitingYield:
		l.sayAwaitingYield(e)
	case machine.Blocked:
		line.blocked(e)
	case machine.Queued:
		for _, detail := range l.inTheWay(ctx, e.Among, unsupervisedOnly).lines {
			l.Log.Info("detail", detail)
		}
	case machine.Waiting:
		keeper.close()
		line.moved(e.Place, e.Wants.String()+e.Among.Note())
	}
}

func (l Launcher) sayAwaitingEnd(e machine.Event) {
	atMost := text.Duration(max(time.Second, e.Until.Sub(l.Now()).Round(time.Second)))
	var ids []string
	for _, job := range e.InTheWay {
		ids = append(ids, job.ID)
	}
	jobs := "job " + ids[0] + ", which is ending"
	if len(ids) > 1 {
		jobs = "jobs " + text.List(ids, maxNamed) + ", which are ending"
	}
	l.Log.Info("awaiting-end", fmt.Sprintf("waiting up to %s for %s", atMost, jobs), ui.Field("jobs", ids), ui.Field("until", e.Until))
}

func (l Launcher) warn(w machine.Warning) {
	l.Log.Warn(w.Kind, w.Text)
	l.Log.Hint(w.Hint)
}

// withoutGPUs turns the reason why a launch got no GPU into its error, or under
// --allow-cpu into a lease on none.
func (l Launcher) withoutGPUs(ctx context.Context, r Request, err error) (Lease, error) {
	if cause := context.Cause(ctx); cause != nil {
		return Lease{}, cause
	}
	if refusal, refused := errors.AsType[*machine.Refusal](err); refused {
		l.sayRatings(refusal.Ratings)
		return Lease{}, l.explainRefusal(ctx, r, refusal)
	}
	fault, known := errors.AsType[*machine.Error](err)
	if !known {
		return Lease{}, err
	}
	switch {
	case r.runsOnCPUAfter(fault):
		l.Driver.Close()
		return Lease{Grant: machine.Grant{ID: r.ID}, Claim: noClaim()}, nil
	case fault.NoDriver:
		return Lease{}, report.Failure{Err: err, Hint: fault.Hint + "; --allow-cpu runs without a GPU", Status: report.OwnError}
	}
	return Lease{}, err
}

// runsOnCPUAfter reports whether --allow-cpu covers a fault: only a machine with no GPU at all.
func (r Request) runsOnCPUAfter(fault *machine.Error) bool {
	hasNone := fault.NoDriver || fault.NoGPU
	return hasNone && r.AllowCPU
}

func (l Launcher) sayRatings(ratings []placement.Rating) {
	for _, r := range ratings {
		line := fmt.Sprintf("GPU %s (%s) %s", r.GPU.Label(), r.GPU.Model(), r.Reason)
		l.Log.Debug("rating", line, ui.Field("label", r.GPU.Label()), ui.Field("uuid", r.GPU.UUID))
	}
}
