package queue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gpurun/gpurun/placement"
)

// closedRetry is long, since asking for the driver may load it again under the
// administrator's hands. A change of the rules is noticed at the next heartbeat.
const closedRetry = time.Minute

// A closedError is a fault of the driver while a house rule closes GPUs, as for replacing it.
type closedError struct {
	error
	rule string
}

func (e closedError) Unwrap() error { return e.error }

// A driverError is any fault of the driver.
type driverError struct{ error }

func (e driverError) Unwrap() error { return e.error }

func isDriverFault(err error) bool {
	_, is := errors.AsType[driverError](err)
	return is
}

func (a *acquisition) closure(ctx context.Context) string {
	if a.launcher.Closure == nil {
		return ""
	}
	return a.launcher.Closure(ctx)
}

// reviewClosed is review for a waiter that has yet to see a GPU.
func (a *acquisition) reviewClosed(ctx context.Context) (worthTrying bool) {
	revised, _ := a.launcher.Revise(ctx, a.request, placement.Snapshot{})
	a.request.TimeLimit, a.Terms.Record.TimeLimit = revised.TimeLimit, revised.TimeLimit
	a.waiter.Revise(a.Terms.Record, a.Ask)
	return a.closure(ctx) != a.Terms.closure
}

// excuse marks a fault of the driver that a closure accounts for.
func (a *acquisition) excuse(ctx context.Context, fault error) error {
	rule := a.closure(ctx)
	if rule == "" {
		return fault
	}
	state, _ := a.book.Read()
	a.View = Look(state, a.View.Snapshot)
	return closedError{fault, rule}
}

// lacksDriver is true of a request that came during a closure, and has yet to see a GPU.
func (d *Decision) lacksDriver(v View) bool {
	_, isClosed := errors.AsType[closedError](v.Fault)
	arrivesClosed := isClosed && d.Queued.IsZero()
	isStillWithout := v.Fault != nil && d.Terms.closure != ""
	return arrivesClosed || isStillWithout
}

// awaitDriver counts the GPUs as busy for as long as they are closed.
func (d *Decision) awaitDriver(v View, r Request) {
	closed, isClosed := errors.AsType[closedError](v.Fault)
	if !isClosed {
		d.endure(v)
		return
	}
	d.Terms = Terms{Record: r.Record, hold: SetAside, closure: closed.rule}
	want := &d.Terms.Record.Want
	// How many "all" are is not known yet.
	want.Hold, want.Count, want.PollGroup = cmp.Or(want.Hold, SetAside), max(1, want.Count), pollGroup(v.Snapshot, r.Scope)
	d.Reason = &placement.Refusal{Reason: closed.Error()}
	if !r.waits() {
		d.Action = Refuse
		return
	}
	d.Queued, d.Position = cmp.Or(d.Queued, v.Now), v.placeOf(d.Terms.Record, r.User).Position
	d.standAside()
	d.Until, d.Patient = v.Now.Add(closedRetry), true
}
