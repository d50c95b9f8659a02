package launch

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// dependencies are the jobs of --after.
type dependencies struct {
	gate Gate
	// pending are the IDs of those that had yet to end at the launch.
	pending []string
	id      string
	log     *ui.Log
}

// dependencies fails if one of them already has.
func (l Launcher) dependencies(ctx context.Context, r Request) (dependencies, error) {
	if len(r.Follows) == 0 || r.isRestart() {
		return dependencies{}, nil
	}
	gate, err := l.Gate(r.Follows)
	if err != nil {
		return dependencies{}, err
	}
	pending, err := gate.Pending(ctx)
	return dependencies{gate: gate, pending: pending, id: r.ID, log: l.Log}, cmp.Or(context.Cause(ctx), err)
}

// await returns once all have succeeded.
func (d dependencies) await(ctx context.Context) error {
	if len(d.pending) == 0 {
		return nil
	}
	d.log.Info("after", "job "+d.id+" waits for "+text.List(d.pending, maxNamed), ui.Field("jobs", d.pending))
	return d.gate.Wait(ctx)
}

// awaitWithoutGPU is for a job with no GPU, which has no queue to wait in.
func (d dependencies) awaitWithoutGPU(ctx context.Context, r Request, p parts, show func(hold string)) error {
	if len(d.pending) == 0 && !r.Held {
		return nil
	}
	if err := p.journal.queued(ctx); err != nil {
		return err
	}
	if deadline := r.reservation().Deadline; !deadline.IsZero() {
		late := fmt.Errorf("gave up after waiting %s for job %s", text.Duration(r.WaitTimeout), text.List(d.pending, maxNamed))
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, deadline, report.Failure{Err: late, Status: report.NoRoom})
		defer cancel()
	}
	show(p.steering.hold())
	err := p.steering.awaitAside(ctx, d.await, show)
	return cmp.Or(context.Cause(ctx), err)
}
