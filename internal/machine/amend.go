package machine

import (
	"context"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/placement"
)

// An Amendable is a request in the queue, which [Request.Amend] may change. It is valid only
// during that call.
type Amendable struct {
	reservation *reservation
	publish     func()
}

// Check is [Machine.Check], on the GPUs as the request last saw them.
func (a Amendable) Check(ctx context.Context, to Request) (timeLimit Limit, _ error) {
	if len(a.reservation.seen.GPUs) == 0 {
		return a.reservation.machine.checkTimeLimit(ctx, to)
	}
	return a.reservation.machine.check(ctx, to, a.reservation.seen)
}

// Become gives the request the size, Revise, TimeLimit and Hold of another. It keeps its place.
func (a Amendable) Become(to Request) {
	r := &a.reservation.request
	r.resize(to)
	r.Revise, r.TimeLimit, r.Hold = to.Revise, to.TimeLimit, to.Hold
	a.publish()
}

func (r *Request) resize(to Request) {
	r.Need, r.Reserve, r.Exclusive, r.AmongSiblings = to.Need, to.Reserve, to.Exclusive, to.AmongSiblings
}

func (r *reservation) amend(publish func()) {
	r.request.Amend(Amendable{reservation: r, publish: publish})
}

// Check returns the time limit that a request would have, or why the machine or its house
// rules could never meet it. It reserves nothing.
func (m *Machine) Check(ctx context.Context, request Request) (timeLimit Limit, _ error) {
	snapshot, err := m.Snapshot(ctx)
	trial := &reservation{machine: m, request: request}
	switch {
	case err == nil:
		return m.check(ctx, request, snapshot)
	case request.AwaitsDriver && trial.closure(ctx) != "":
		return m.checkTimeLimit(ctx, request)
	}
	return Limit{}, err
}

// checkTimeLimit is all that can be checked while the driver is being replaced.
func (m *Machine) checkTimeLimit(ctx context.Context, request Request) (Limit, error) {
	limit, err := m.rules.current(ctx, request.LastRules).own.TimeLimit(request.TimeLimit)
	if err != nil {
		return Limit{}, &Error{Reason: err.Error()}
	}
	return limitOf(limit), nil
}

func (m *Machine) check(ctx context.Context, request Request, s placement.Snapshot) (Limit, error) {
	// It is judged as one that is new, and that waits for as long as it takes.
	request.Wait, request.Deadline, request.Ready, request.Hold, request.Restarts = true, time.Time{}, nil, "", 0
	trial := &reservation{machine: m, request: request}
	q, err := trial.revise(ctx, request.forQueue(), s)
	if err != nil {
		return Limit{}, err
	}
	state, _ := m.ledger.ReadClaims() // one of which may be its parent's
	d := queue.Decide(queue.Look(state, s), q, queue.Decision{})
	if d.Action == queue.Refuse {
		return Limit{}, trial.explain(d, d.Reason)
	}
	return limitOf(d.Terms.TimeLimit), nil
}

// SetTimeLimit tells other launchers that this run of the job may now last so long from its
// start, or with zero that it has no limit.
func (l *Lease) SetTimeLimit(limit time.Duration) {
	l.note(func(n *ledger.Note) { n.TimeLimit = &limit })
}
