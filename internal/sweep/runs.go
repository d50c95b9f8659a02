package sweep

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
)

const (
	// faultPatience is as long as a waiter keeps its place through a fault.
	faultPatience = 5 * time.Minute
	faultPause    = 2 * time.Second
)

// A prepared run has a gpurun that waits for its order, or an error. Runs are handed over
// one by one to keep their order, but their drivers start side by side.
type prepared struct {
	id     string
	second *detach.Second
	err    error
}

// prepare makes it so many.
func (f *feeder) prepare(runs int) {
	runs = min(runs, f.plan.Len()-f.next)
	for len(f.prepared) > runs {
		if last := f.prepared[len(f.prepared)-1]; last.err == nil {
			last.second.Abandon()
		}
		f.prepared = f.prepared[:len(f.prepared)-1]
	}
	for len(f.prepared) < runs {
		f.prepared = append(f.prepared, f.prepareRun(f.next+len(f.prepared)))
	}
}

func (f *feeder) prepareRun(i int) prepared {
	run := f.plan.Run(f.feedOf(f.plan.RunID(f.feed.ID, i)), i)
	// The feeder waits for them on behalf of the others.
	if i > 0 {
		run.Follows = nil
	}
	run.Row.IsNew = f.isNew(run)
	detach.MakeFolders(f.feed, run)
	second, err := detach.Prepare(f.store, run, f.log)
	return prepared{id: run.ID, second: second, err: err}
}

// handOver queues the next run. What its gpurun says until then goes to said.
func (f *feeder) handOver(said io.Writer) (*detach.Second, error) {
	run := f.prepared[0]
	f.prepared = f.prepared[1:]
	if run.err != nil {
		return nil, run.err
	}
	if err := run.second.HandOver(job.Admission{Admitted: f.next > 0, LastRules: f.rules.Policy.Source}, said); err != nil {
		return nil, err
	}
	f.next, f.lastNews, f.faultSince = f.next+1, time.Now(), time.Time{}
	f.publish(f.published.Hold) // until then, status counts the run twice
	go func() {
		run.second.Wait()
		select {
		case f.ended <- struct{}{}:
		default:
		}
	}()
	return run.second, nil
}

// feedNext returns an error only if the later runs are not to be fed either.
func (f *feeder) feedNext(ctx context.Context) error {
	id := f.prepared[0].id
	if f.store.IsWithdrawn(id) {
		f.prepare(0)
		return f.endNext(ctx, id, report.ErrCancelled)
	}
	var said bytes.Buffer
	run, err := f.handOver(&said)
	if err == nil {
		if f.store.IsWithdrawn(id) {
			run.Cancel()
		}
		return nil
	}

	f.prepare(0)
	refused, bySecond := errors.AsType[detach.Refused](err)
	switch {
	case bySecond && refused.Status == report.NoRoom && f.isLate():
		return f.errLate()
	case f.store.HasFile(id): // its gpurun was killed
		f.next++
		return nil
	case mayPass(err) && f.sitsOut(ctx, err, said.Bytes()):
		return nil
	case bySecond:
		err = report.Failure{Err: errors.New("it was refused; its log says why"), Status: refused.Status}
	default:
		fmt.Fprintln(&said, "gpurun: "+text.Safe(err.Error()))
	}
	f.keepInLog(id, said.Bytes())
	return f.endNext(ctx, id, err)
}

// mayPass is true of a fault of the machine, and false of one of a run's own.
func mayPass(err error) bool {
	if refused, ok := errors.AsType[detach.Refused](err); ok {
		return refused.Status == report.OwnError || refused.Status.Signaled()
	}
	return !errors.Is(err, detach.ErrOutput)
}

// sitsOut pauses, unless a fault has lasted too long.
func (f *feeder) sitsOut(ctx context.Context, fault error, said []byte) bool {
	if f.faultSince.IsZero() {
		f.faultSince = time.Now()
		_, _ = os.Stderr.Write(said)
		f.log.Warn("outage", fmt.Sprintf("cannot queue the next run: %v; trying for %s", fault, text.Duration(faultPatience)))
	}
	if time.Since(f.faultSince) > faultPatience {
		return false
	}
	f.publish(forRecovery)
	select {
	case <-ctx.Done():
	case <-time.After(faultPause):
	}
	return true
}

// endNext stores the end of a run that never had a gpurun of its own. It must not pass
// one over, since that would then vanish.
func (f *feeder) endNext(ctx context.Context, id string, reason error) error {
	err := f.store.EndUnfed(id, f.outcome(reason).Entry())
	if err == nil {
		f.next++
	} else if !f.sitsOut(ctx, err, nil) {
		return fmt.Errorf("cannot store job %s: %w", id, err)
	}
	return nil
}

func (f *feeder) keepInLog(id string, said []byte) {
	run := f.plan.Run(f.feed, f.next)
	if log, err := detach.OpenLog(f.store, id, run.Output); err == nil {
		_, _ = log.Write(said)
		_ = log.Close()
	}
}

func (f *feeder) deadline() time.Time { return f.plan.Queued.Add(f.feed.WaitTimeout) }

func (f *feeder) isLate() bool {
	return f.feed.WaitTimeout != job.NoTimeout && time.Now().After(f.deadline())
}

func (f *feeder) errLate() error {
	return report.Failure{Err: errors.New("gave up after waiting " + text.Duration(f.feed.WaitTimeout)), Status: report.NoRoom}
}
