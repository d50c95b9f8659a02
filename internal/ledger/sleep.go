package ledger

import (
	"context"
	"time"
)

// sleep returns when it is worth trying again, or with the context's error. Meanwhile
// it polls the driver if that falls to this waiter.
func (w *wait) sleep(ctx context.Context) error {
	t := w.ticket
	for {
		w.restDriver()
		var worthTrying bool
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.retry:
			return nil
		case <-t.poller.due():
			t.poll(ctx, w.driver)
			worthTrying = w.review(ctx)
		case m := <-t.messages:
			worthTrying = w.hear(ctx, m)
		}
		if worthTrying {
			t.dropRepeats()
			return nil
		}
	}
}

// restDriver lets go of the driver unless it will soon be needed.
func (w *wait) restDriver() {
	inUse := w.ticket.poller.active || len(w.ticket.messages) > 0
	switch {
	case inUse || w.asking.busy():
	case w.position.next:
		w.driver.StandBy()
	default:
		w.driver.Close()
		w.forget()
	}
}

// forget drops the others' records, which each of hundreds of waiters would keep.
func (w *wait) forget() {
	w.attempt.State, w.attempt.others = State{}, State{}
	w.ledger.mu.Lock()
	defer w.ledger.mu.Unlock()
	w.ledger.cache = nil
}

func (w *wait) hear(ctx context.Context, m message) (worthTrying bool) {
	if to, isPosition := m.position(); isPosition {
		return w.move(ctx, to)
	}
	switch m {
	case tryNow:
		return true
	case review:
		return w.review(ctx)
	case learn:
		return w.learn(ctx)
	case startPolling:
		if !w.ticket.poller.active {
			w.ticket.poll(ctx, w.driver)
		}
	}
	return false
}

// move takes a new position. That mostly means that a job has ended, and another has
// started.
func (w *wait) move(ctx context.Context, to position) (worthTrying bool) {
	w.position = to
	w.ticket.moveTo(to)
	if w.attempt.Applicant.Waits {
		w.launcher.Waiting(to.place)
	}
	if to.atFront() {
		w.rememberJobs()
		return w.learn(ctx)
	}
	// Those behind learn before they start anyway, and there may be hundreds.
	hasNoSize := !w.attempt.Applicant.Request.Reserve
	if hasNoSize && time.Since(w.learned) > slowHeartbeat {
		return w.learn(ctx)
	}
	return false
}

func (w *wait) rememberJobs() {
	d, err := openDir(w.ledger.Path)
	if err != nil {
		return
	}
	defer d.close()
	if state, err := w.ledger.read(d, claimsOnly); err == nil {
		w.ticket.remember(state.Jobs)
	}
}

func (w *wait) learn(ctx context.Context) (worthTrying bool) {
	if !w.attempt.Applicant.Learns {
		return false
	}
	w.learned = time.Now()
	w.launcher.Learn(ctx)
	return w.review(ctx)
}

// review asks the launcher what it wants now, without reading the driver, and tells
// the others. Behind the front it is left to the poller to see whether that fits.
func (w *wait) review(ctx context.Context) (worthTrying bool) {
	applicant, err := w.launcher.Apply(ctx, w.attempt.Snapshot)
	if err != nil {
		return isForbidden(err) && w.outage.began.IsZero()
	}
	// The others would take up to a slow heartbeat to notice.
	policyChanged := applicant.PolicyChanges != w.attempt.Applicant.PolicyChanges
	if policyChanged && w.ticket.poller.active {
		w.ledger.tellAll(review)
	}
	w.attempt.Applicant = applicant
	if !w.ticket.revise(applicant.revision()) {
		return false
	}
	exceedsShare := applicant.MaxGPUs != nil && max(1, applicant.Request.Count) > *applicant.MaxGPUs
	return w.position.atFront() || exceedsShare
}
