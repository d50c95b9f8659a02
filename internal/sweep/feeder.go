package sweep

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/steer"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/ui"
)

// The feeder hears when a run ends. It has to look for one that has started.
const (
	fastestLook = 50 * time.Millisecond
	slowestLook = time.Second
	// patience outwaits a file system that hangs.
	patience = time.Hour
)

// A feeder queues the runs of a stored sweep, a few at a time. It holds nothing that is not
// on disk: a run is fed once its own gpurun has stored it, and is otherwise the feed's.
type feeder struct {
	store history.Store
	// feed has the changes that came as updates.
	feed     job.Submission
	plan     job.Plan
	cores    int
	log      *ui.Log
	feeding  history.Feeding
	aside    *ledger.Aside
	updates  *steer.Listener
	notifier *notify.Command
	rules    *policy.Watcher
	isNew    func(job.Submission) bool

	// singled has the specs of runs that were updated by themselves, by ID. heldWithFeed
	// are the runs that had been fed when the whole sweep was last held.
	singled      map[string]job.Spec
	heldWithFeed map[string]bool

	// next is the first run that has not been fed. prepared are it and those after it.
	next     int
	prepared []prepared
	// ended gets a token when the gpurun of a run has exited.
	ended chan struct{}
	// lastNews is when a run was last fed or had ended, and faultSince when feeding began to fail.
	lastNews, faultSince time.Time
	published            ledger.Progress
	hasStarted           bool
}

// Feed is the second process of a detached sweep.
func Feed(child *detach.Child, log *ui.Log) report.Status {
	ctx := untilAskedToEnd(child.Job.ID)
	f := &feeder{
		store: child.Store, feed: child.Job, log: log, cores: runtime.GOMAXPROCS(1), ended: make(chan struct{}, 1),
		feeding: child.Store.NewFeeding(child.Job), notifier: &notify.Command{Line: child.Job.Notify, Log: log},
		updates: steer.Listen(child.Job.ID), singled: map[string]job.Spec{}, heldWithFeed: map[string]bool{},
	}
	defer f.notifier.Wait(context.Background())
	if err := f.begin(ctx, child); err != nil {
		return f.refuse(err)
	}
	f.finish(f.feedAll(ctx))
	f.updates.Close()
	return f.tellEnd()
}

// begin feeds the first run, which makes every check that can be made now.
func (f *feeder) begin(ctx context.Context, child *detach.Child) (err error) {
	book := &ledger.Ledger{Path: ledger.DefaultPath()}
	f.aside = book.StandAside(ledger.Record{ID: f.feed.ID, Name: f.feed.Name, Ending: f.feed.DriverTimeout}, f.feed.Command)
	f.plan, err = slowfs.Within(ctx, history.DetachPatience, func() (job.Plan, error) { return f.store.Plan(f.feed.ID) })
	if err != nil {
		return err
	}
	if err := f.reportFile().Prepare(ctx); err != nil {
		return err
	}
	f.isNew, f.rules = f.store.NewCommands(), policy.Watch(ctx)
	f.publish(forTurn)
	if err := slowfs.Do(ctx, history.DetachPatience, func() error { return f.track(nil) }); err != nil {
		return fmt.Errorf("cannot store the sweep: %w", err)
	}
	// A requeue may have to wait for the sweep's other runs.
	if more, _ := f.look(ctx); more == 0 {
		return child.Accept()
	}
	f.prepare(1)
	first, err := f.handOver(child)
	if err != nil {
		return err
	}
	if err := child.Accept(); err != nil {
		first.Cancel()
		return err
	}
	return nil
}

// feedAll returns why the remaining runs are not to be fed, or nil once all have been.
func (f *feeder) feedAll(ctx context.Context) error {
	defer f.prepare(0)
	if err := f.awaitDependencies(ctx); err != nil {
		return err
	}
	for f.next < f.plan.Len() && ctx.Err() == nil {
		f.serveWaiting(ctx)
		more, waitFor := f.look(ctx)
		f.prepare(more)
		f.publish(waitFor)
		if more == 0 {
			f.sleep(ctx)
		} else if err := f.feedNext(ctx); err != nil {
			return err
		}
	}
	if f.next < f.plan.Len() {
		return context.Cause(ctx)
	}
	return nil
}

// look reads what is stored, and returns how many more runs there is room for.
func (f *feeder) look(ctx context.Context) (more int, waitFor string) {
	f.rules.Refresh(ctx)
	type stored struct {
		live  []history.Run
		feeds []history.Run
	}
	store, id, sweep, isRequeue := f.store, f.feed.ID, f.feed.Sweep, f.feed.ID != f.feed.Sweep
	now, err := slowfs.Within(ctx, patience, func() (s stored, err error) {
		if isRequeue {
			s.feeds, _ = store.LiveFeeds(sweep)
		}
		s.live, err = store.FedRuns(sweep)
		return s, err
	})
	if err != nil {
		return 0, forRecovery
	}
	f.tellStart(now.live)
	// Two feeders would both take the last place.
	isEarlier := func(other history.Run) bool { return other.ID != id && other.QueuedAt().Before(f.plan.Queued) }
	if f.feed.MaxRunning > 0 && slices.ContainsFunc(now.feeds, isEarlier) {
		return 0, forTurn
	}
	return room(f.feed.Spec, now.live, f.parked(now.live), f.cores)
}

// track stores the state of the runs that have not been fed: queued, or ended for a reason.
func (f *feeder) track(reason error) error {
	return f.feeding.Track(f.outcome(reason).Entry(), f.heldAlone()...)
}

func (f *feeder) outcome(err error) report.Outcome {
	return report.Outcome{Job: report.Job{Submission: f.feed, Queued: f.plan.Queued}, Err: err}
}

func (f *feeder) publish(waitFor string) {
	if now := (ledger.Progress{Runs: f.plan.Len() - f.next, Hold: waitFor}); now != f.published {
		f.published = now
		f.aside.Update(now)
	}
}

func (f *feeder) sleep(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-f.ended:
		f.lastNews = time.Now()
	case <-f.updates.Pending():
		f.serve(ctx)
	case <-time.After(min(fastestLook+time.Since(f.lastNews)/2, slowestLook)):
	}
}

// finish stores why feeding has stopped. If that fails, the rest are lost once the feeder has gone.
func (f *feeder) finish(reason error) {
	defer f.aside.Leave()
	store := f.feeding.Finish
	if reason != nil {
		report.FailureOf(reason).Say(f.log)
		store = func() error { return f.track(reason) }
	}
	if err := slowfs.Do(context.Background(), history.DetachPatience, store); err != nil {
		f.log.Warn("history", "the end of the sweep is not in the history: "+err.Error())
		f.feed.Notify, f.feed.Report = "", "" // it would wait for itself
	}
}

// refuse is for a sweep that nobody knows of.
func (f *feeder) refuse(err error) report.Status {
	f.aside.Leave()
	_ = slowfs.Do(context.Background(), history.DetachPatience, f.feeding.Finish)
	if refused, said := errors.AsType[detach.Refused](err); said {
		err = report.Failure{Err: errors.New("its first run was refused"), Status: refused.Status}
	} else {
		report.FailureOf(err).Say(f.log)
	}
	if run, is := f.outcome(err).NamedRefusal(); is {
		history.NewRecorder(f.store, nil, f.feed).AddRefusal(context.Background(), run)
	}
	f.tell(report.Sweep{Outcome: f.outcome(err)})
	return report.StatusOf(err)
}
