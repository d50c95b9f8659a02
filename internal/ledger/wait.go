package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/placement"
)

// A waiter sits out faults of the driver, of a card and of the directory.
var (
	// longOutage is how long it does.
	longOutage = 5 * time.Minute
	// briefOutage is how long a waiter that has never had a place gives the directory.
	// That one is more likely unusable for good, so it then goes ahead as a launch that
	// does not wait would.
	briefOutage = 5 * time.Second
	// outageRetry is how often it tries meanwhile.
	outageRetry = time.Second
)

// An OutageError is a fault that outlasted a waiter's patience.
type OutageError struct {
	Cause  error
	Lasted time.Duration
}

func (e *OutageError) Error() string { return e.Cause.Error() }

// An outage is a run of tries that met a fault.
type outage struct {
	began time.Time // zero while there is none
	told  string
}

// A wait is an acquisition while it is in the queue.
type wait struct {
	acquisition
	ticket *ticket
	began  time.Time
	outage outage

	// The latest try that came as far as an answer, and why the latest did not succeed.
	attempt Attempt
	reason  error
}

// queue waits for the launcher's turn, after an attempt that was refused, or that
// could not make its claim.
func (q acquisition) queue(ctx context.Context, attempt Attempt, refusal error) (Attempt, error) {
	w := &wait{acquisition: q, began: time.Now(), attempt: attempt, reason: cmp.Or(refusal, attempt.Unusable)}
	deadline := attempt.Applicant.Deadline
	if !deadline.IsZero() {
		if !time.Now().Before(deadline) {
			return attempt, w.timedOut()
		}
		// A deadline on the context would hurry the driver into answering for fewer cards.
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer time.AfterFunc(time.Until(deadline), func() { cancel(ErrTimedOut) }).Stop()
	}

	w.ticket = q.ledger.enqueue(attempt.Applicant.waitRecord(attempt.Snapshot))
	defer w.ticket.leave()
	w.ticket.remember(attempt.State.Jobs)
	if !w.ticket.hadPlace() && attempt.Unusable == nil {
		attempt.Unusable = q.ledger.Check()
	}
	q.launcher.Queued(attempt)

	err := w.untilGranted(ctx)
	if err != nil && errors.Is(context.Cause(ctx), ErrTimedOut) {
		return w.attempt, w.timedOut()
	}
	return w.attempt, err
}

// timedOut gives a refusal even if a fault was in the way: the job was not started,
// and may be tried again.
func (w *wait) timedOut() error {
	return errors.Join(ErrTimedOut, &placement.Refusal{Reason: w.reason.Error()})
}

func (w *wait) untilGranted(ctx context.Context) error {
	for {
		w.launcher.Waiting(w.attempt.Place)
		if err := w.sleep(ctx); err != nil {
			return err
		}
		attempt, err := w.tryAgain(ctx)
		if err == nil && !attempt.unclaimed() {
			w.attempt = attempt
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		done, err := w.setback(attempt, err)
		if done {
			return err
		}
	}
}

// sleep returns when it is worth trying again.
func (w *wait) sleep(ctx context.Context) error {
	var retry <-chan time.Time
	if !w.outage.began.IsZero() {
		retry = time.After(outageRetry)
	}
	return w.ticket.sleep(ctx, w.driver, retry, func(place int) {
		w.attempt.Place = place
		w.launcher.Waiting(place)
	})
}

var errRecordsDeleted = &placement.Refusal{Reason: "the state directory was deleted, and running jobs may not have renewed their claims yet"}

// tryAgain claims nothing while a deletion may hide running jobs.
func (w *wait) tryAgain(ctx context.Context) (Attempt, error) {
	if w.ticket.recentlyDeleted() {
		return w.attempt, errRecordsDeleted
	}
	if err := w.launcher.Prepare(); err != nil {
		return Attempt{}, err
	}
	attempt, err := w.try(ctx)
	if err == nil && w.ticket.recentlyDeleted() {
		attempt.withdraw()
		return w.attempt, errRecordsDeleted
	}
	if isRefusal(err) && attempt.Unusable == nil {
		w.ticket.remember(attempt.State.Jobs)
	}
	return attempt, err
}

// setback deals with a try that made no claim, and reports whether the wait is over.
func (w *wait) setback(attempt Attempt, err error) (done bool, _ error) {
	if isAnswer(err) {
		w.attempt = attempt
	}
	w.reason = cmp.Or(err, attempt.Unusable)

	fits := err == nil
	hangsOnDirectory := fits || w.attempt.Applicant.needsClaim()
	neverHadPlace := !w.ticket.hadPlace()
	switch {
	// The launcher's own limit on open files will not pass.
	case errors.Is(w.reason, unix.EMFILE):
		return true, err
	case neverHadPlace && hangsOnDirectory && time.Since(w.began) > briefOutage:
		return true, err
	case neverHadPlace && fits: // its heartbeat has it try again
		return false, nil
	case mayFitLater(err):
		w.outage = outage{}
		return false, nil
	case isRefusal(err) && attempt.outgrowsParent():
		return true, err
	}
	err = w.endureOutage()
	return err != nil, err
}

// endureOutage tells of each new reason, and fails once the outage has lasted too long.
func (w *wait) endureOutage() error {
	if w.outage.began.IsZero() {
		w.outage.began = time.Now()
	}
	left := longOutage - time.Since(w.outage.began)
	if left < 0 {
		return &OutageError{Cause: w.reason, Lasted: longOutage}
	}
	if w.reason.Error() != w.outage.told {
		w.outage.told = w.reason.Error()
		w.launcher.Outage(w.reason, left)
	}
	return nil
}

// outgrowsParent tells a nested request that can never be met from one that a fault,
// or late memory, only makes seem so.
func (a Attempt) outgrowsParent() bool {
	isFaulty := func(g placement.GPU) bool {
		concerned := g.UUID == "" || slices.Contains(a.Applicant.Request.Among, g.UUID)
		broken := g.Fault != "" || g.Free == placement.Unknown
		return concerned && broken
	}
	if a.Applicant.Request.Within == "" || slices.ContainsFunc(a.Snapshot.GPUs, isFaulty) {
		return false
	}
	_, helps := a.endings()
	return !helps
}
