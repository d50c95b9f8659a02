package launch

import (
	"cmp"
	"context"

	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// awaitDependencies returns once the jobs of --after have succeeded.
func (l Launcher) awaitDependencies(ctx context.Context, r Request, p parts) error {
	if len(r.After) == 0 {
		return nil
	}
	gate, err := l.Gate(r.After)
	if err != nil {
		return err
	}
	pending, err := gate.Pending(ctx)
	if err != nil || len(pending) == 0 {
		return cmp.Or(context.Cause(ctx), err)
	}
	if err := p.journal.queued(ctx); err != nil {
		return err
	}
	l.Log.Info("after", "job "+r.ID+" waits for "+text.List(pending, maxNamed), ui.Field("jobs", pending))
	err = gate.Wait(ctx)
	return cmp.Or(context.Cause(ctx), err)
}
