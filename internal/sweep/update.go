package sweep

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/steer"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// serve answers a pending call of `gpurun update`. That comes between two runs, so each run
// either is fed with the change, or is named in the answer and gets it from the caller.
func (f *feeder) serve(ctx context.Context) {
	f.updates.Serve(func(call steer.Call) steer.Answer {
		change, singled, err := f.settle(ctx, call)
		if err != nil {
			return steer.Refuse(err)
		}
		store, sweep := f.store, f.feed.Sweep
		fed, err := slowfs.Within(ctx, history.DetachPatience, func() ([]history.Run, error) { return store.FedRuns(sweep) })
		if err != nil {
			return steer.Refuse(err)
		}
		answer := steer.Answer{Change: change}
		answer.Fed = lists.Map(fed, func(run history.Run) string { return run.ID })
		if call.OnlyCheck {
			return answer
		}
		maps.Copy(f.singled, singled)
		if len(call.Only) == 0 {
			f.feed.Spec = change.Apply(f.feed.Spec)
			f.log.Info("update", "updated: "+change.String())
		}
		if len(call.Only) == 0 && change.Holds() {
			for _, id := range answer.Fed {
				f.heldWithFeed[id] = true
			}
		}
		f.prepare(0)
		_ = f.track(nil)
		return answer
	})
}

// settle returns a call's change, and the new specs of the runs that differ from the feed.
func (f *feeder) settle(ctx context.Context, call steer.Call) (change job.Change, singled map[string]job.Spec, err error) {
	ids := call.Only
	if len(ids) == 0 {
		ids = slices.Collect(maps.Keys(f.singled))
	} else if f.feed.Held && call.Change.Releases() {
		return change, nil, errors.New("it is held, and a run that is not in the queue yet is released only with its sweep")
	}
	singled = map[string]job.Spec{}
	for _, id := range ids {
		feed := f.feedOf(id)
		if change, err = launch.Settle(ctx, feed, call.Change); err != nil {
			return change, nil, err
		}
		singled[id] = change.Apply(feed.Spec)
	}
	if len(call.Only) == 0 {
		change, err = launch.Settle(ctx, f.feed, call.Change)
	}
	return change, singled, err
}

// feedOf returns the feed as it is for one run.
func (f *feeder) feedOf(id string) job.Submission {
	feed := f.feed
	if spec, differs := f.singled[id]; differs {
		feed.Spec = spec
	}
	return feed
}

// heldAlone returns the runs that will be fed as held.
func (f *feeder) heldAlone() []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(f.singled)), func(id string) bool { return !f.singled[id].Held })
}

// parked counts the fed runs that are held by themselves. Those that were held with the
// sweep are released a moment after the feeder is.
func (f *feeder) parked(live []history.Run) (runs int) {
	for _, run := range live {
		switch {
		case run.State() != job.Held && !f.feed.Held:
			// It has been released, so a later hold is its own.
			delete(f.heldWithFeed, run.ID)
		case run.State() == job.Held && !f.heldWithFeed[run.ID]:
			runs++
		}
	}
	return runs
}

// serveWaiting answers a call if there is one, for a feeder that is too busy to sleep.
func (f *feeder) serveWaiting(ctx context.Context) {
	select {
	case <-f.updates.Pending():
		f.serve(ctx)
	default:
	}
}

// serveDuring answers calls until a wait has returned.
func (f *feeder) serveDuring(ctx context.Context, wait func(context.Context) error) error {
	done := make(chan error, 1)
	go func() { done <- wait(ctx) }()
	for {
		select {
		case err := <-done:
			return err
		case <-f.updates.Pending():
			f.serve(ctx)
		}
	}
}
