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
	ticket   *ticket
	began    time.Time
	outage   outage
	asking   asking
	position position
	// learned is when its size was last looked at again.
	learned time.Time
	// retry, if not nil, fires when the next try is due whatever happens.
	retry <-chan time.Time

	// The latest try that came as far as an answer, and why the latest did not succeed.
	attempt Attempt
	reason  error
}

// queue waits for the launcher's turn, after an attempt that was refused, or that
// could not make its claim.
func (q acquisition) queue(ctx context.Context, attempt Attempt, refusal error) (Attempt, error) {
	w := &wait{acquisition: q, began: time.Now(), attempt: attempt, position: attempt.position, reason: cmp.Or(refusal, attempt.Unusable)}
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

	err := w.run(ctx)
	if err != nil && errors.Is(context.Cause(ctx), ErrTimedOut) {
		return w.attempt, w.timedOut()
	}
	if err == nil && w.attempt.Applicant.Learns {
		// It may have left room that it was not expected to.
		q.ledger.Dispatch(w.attempt.Snapshot)
	}
	return w.attempt, err
}

// run has a place in the queue for as long as it takes.
func (w *wait) run(ctx context.Context) error {
	attempt := w.attempt
	w.ticket = w.ledger.enqueue(attempt.Applicant.waitRecord(attempt.Snapshot), w.position)
	defer w.ticket.leave()
	if w.onQueued != nil {
		w.onQueued()
	}
	w.ticket.remember(attempt.State.Jobs)
	if !w.ticket.hadPlace() && attempt.Unusable == nil {
		attempt.Unusable = w.ledger.Check()
	}
	if attempt.Applicant.Waits {
		w.launcher.Queued(attempt)
	}

	var err error
	switch {
	case attempt.Applicant.Hold == NotReady:
		err = w.awaitReady(ctx)
	case errors.Is(w.reason, errRequeued): // it has yet to try
	default:
		err = w.pause(ctx)
	}
	if err != nil {
		return err
	}
	return w.untilGranted(ctx)
}

// awaitReady needs no driver, and heeds no message. The heartbeat keeps the place.
func (w *wait) awaitReady(ctx context.Context) error {
	w.driver.Close()
	w.forget()
	w.launcher.Waiting(0)
	if err := w.launcher.Ready(ctx); err != nil {
		return err
	}
	w.ticket.dropRepeats()
	w.review(ctx)
	return nil
}

// timedOut gives a refusal even if a fault was in the way: the job was not started,
// and may be tried again.
func (w *wait) timedOut() error {
	cause, refused := errors.AsType[*placement.Refusal](w.reason)
	return errors.Join(ErrTimedOut, &placement.Refusal{Reason: w.reason.Error(), OverShare: refused && cause.OverShare})
}

func (w *wait) untilGranted(ctx context.Context) error {
	for {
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
		if err := w.pause(ctx); err != nil {
			return err
		}
	}
}

// pause is what the waiter does between two tries. It fails if there should be none.
func (w *wait) pause(ctx context.Context) error {
	w.retry = nil
	waits := w.attempt.Applicant.Waits
	inOutage := !w.outage.began.IsZero()
	// Without an answer, what it has asked stands. A refusal for a lost card is an
	// answer: nobody should leave for a waiter that could not start.
	if !inOutage || isRefusal(w.reason) {
		goesOn := w.ask()
		if !goesOn {
			return w.reason
		}
	}
	if inOutage {
		w.retry = time.After(outageRetry)
	}
	if waits && !w.asking.busy() {
		if mayFitLater(w.reason) {
			w.launcher.Blocked(w.attempt, w.reason)
		}
		w.launcher.Waiting(w.position.place)
	}
	return w.sleep(ctx)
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
	w.launcher.Learn(ctx)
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
		w.attempt, w.position = attempt, attempt.position
		w.ticket.moveTo(w.position)
		w.ticket.revise(attempt.Applicant.revision())
	}
	w.reason = cmp.Or(err, attempt.Unusable)

	fits := err == nil
	needsDirectory := fits || w.attempt.Applicant.needsClaim()
	neverHadPlace := !w.ticket.hadPlace()
	switch {
	// The launcher's own limit on open files will not pass.
	case errors.Is(w.reason, unix.EMFILE):
		return true, err
	case isForbidden(err):
		return true, err
	case !w.attempt.Applicant.Waits && !mayFitLater(err):
		return true, err
	case neverHadPlace && needsDirectory && time.Since(w.began) > briefOutage:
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

// isForbidden reports whether the house rules no longer allow the request.
func isForbidden(err error) bool {
	if refusal, refused := errors.AsType[*placement.Refusal](err); refused {
		return refusal.Never && refusal.OverShare
	}
	_, forbidden := errors.AsType[*ForbiddenError](err)
	return forbidden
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
