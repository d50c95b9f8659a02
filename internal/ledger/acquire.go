package ledger

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

const (
	// staleAfter is how long a reading may be acted on.
	staleAfter = 2 * time.Second
	// maxAttempts is for a machine that is merely this slow, or never holds still.
	maxAttempts = 8
)

var (
	// ErrTimedOut comes with a refusal when a wait reaches its deadline.
	ErrTimedOut = errors.New("the wait timed out")
	// ErrNoClaim means that an exclusive job cannot start, for the attempt's Unusable.
	ErrNoClaim = errors.New("no claim can be made")
)

// A Reading is a snapshot, and when it was finished, as time since boot.
type Reading struct {
	placement.Snapshot
	Finished time.Duration
}

func (r Reading) stale() bool { return proc.Uptime()-r.Finished > staleAfter }

// A Driver reads the GPUs for Acquire.
type Driver interface {
	// Read reads the cards with these indices, or all if there are none.
	Read(ctx context.Context, only []int) (Reading, error)
	// Close lets go of the driver until the next Read.
	Close()
	// StandBy is Close for a waiter that is next in line: a driver that is slow to
	// start is kept, or started.
	StandBy()
}

// A ForbiddenError from a Launcher's Apply ends a wait at once. Any other error may
// be a passing fault.
type ForbiddenError struct{ Cause error }

func (e *ForbiddenError) Error() string { return e.Cause.Error() }

// A Launcher is the caller of Acquire.
type Launcher interface {
	Listener
	// Prepare comes before the driver is read for a try.
	Prepare() error
	// Apply says what the launcher wants of the machine as it is now.
	Apply(context.Context, placement.Snapshot) (Applicant, error)
	// Ready blocks until a launcher that is NotReady is so no longer.
	Ready(context.Context) error
	// Learn lets a launcher whose size may change have another look at that.
	Learn(context.Context)
}

// A Listener hears how an acquisition is getting on.
type Listener interface {
	// AwaitingEnd hears, once, that the launcher waits for jobs that are ending.
	AwaitingEnd(Endings)
	// Queued hears, once, of the attempt after which the launcher queues.
	Queued(Attempt)
	// Blocked hears of each refusal after which the launcher sleeps.
	Blocked(Attempt, error)
	// AwaitingYield hears of the jobs that have been asked to leave for the launcher.
	AwaitingYield([]Entry)
	// Waiting hears of the place in the queue, whenever the launcher goes to sleep
	// or moves. It is zero while the launcher is NotReady.
	Waiting(place int)
	// Outage hears of a fault that the launcher waits out, for at most that long.
	Outage(cause error, patience time.Duration)
}

// An acquisition is one call of Acquire.
type acquisition struct {
	ledger   *Ledger
	driver   Driver
	launcher Launcher
	// findDeleted does its work the first time only.
	findDeleted func()
	// onQueued, if set, is called once the launcher has its wait record.
	onQueued func()
}

// Acquire is the whole protocol: it chooses GPUs, claims them, and checks the
// claim, waiting first if need be. A refusal comes with its attempt.
func (l *Ledger) Acquire(ctx context.Context, driver Driver, launcher Launcher) (Attempt, error) {
	q := acquisition{ledger: l, driver: driver, launcher: launcher, findDeleted: sync.OnceFunc(l.findDeleted)}
	if err := launcher.Prepare(); err != nil {
		return Attempt{}, err
	}
	defer l.forgetDeleted()

	attempt, err := q.try(ctx)
	if isRefusal(err) && !shouldQueue(attempt, err) {
		attempt, err = q.awaitEndings(ctx, attempt, err)
	}
	if shouldQueue(attempt, err) {
		attempt, err = q.queue(ctx, attempt, err)
	}
	return l.conclude(attempt, err)
}

// conclude fails a job that must not start unclaimed, if no claim can be made.
func (l *Ledger) conclude(attempt Attempt, err error) (Attempt, error) {
	answered := isAnswer(err) && !errors.Is(err, ErrTimedOut)
	if !answered || !attempt.Applicant.needsClaim() {
		return attempt, err
	}
	// An unusable directory is worse news than a refusal: an idle GPU would not help.
	if err != nil && attempt.Unusable == nil {
		attempt.Unusable = l.Check()
	}
	if attempt.Unusable != nil {
		return attempt, ErrNoClaim
	}
	return attempt, err
}

// shouldQueue is also true for a waiter that fits but could not claim: others like
// it would all start on the same GPU.
func shouldQueue(a Attempt, err error) bool {
	if !a.Applicant.Waits {
		return a.promise.made()
	}
	if err != nil {
		return mayFitLater(err)
	}
	deadline := a.Applicant.Deadline
	hasTime := deadline.IsZero() || time.Until(deadline) > briefOutage
	return a.unclaimed() && hasTime
}

// unclaimed reports whether the directory kept a job from making its claim.
func (a Attempt) unclaimed() bool { return a.Unusable != nil && a.Applicant.hasJob() }

// isAnswer reports whether a try that ended so came as far as asking placement.
func isAnswer(err error) bool { return err == nil || isRefusal(err) }

func isRefusal(err error) bool {
	_, refused := errors.AsType[*placement.Refusal](err)
	return refused
}

func mayFitLater(err error) bool {
	refusal, refused := errors.AsType[*placement.Refusal](err)
	return refused && !refusal.Never
}

// try repeats an attempt until its answer can be trusted.
func (q acquisition) try(ctx context.Context) (Attempt, error) {
	for attempts := 1; ; attempts++ {
		attempt, stale, err := q.attempt(ctx)
		_, filled := errors.AsType[filledError](err)
		mayRetry := attempts < maxAttempts
		switch {
		case errors.Is(err, errLostRace):
			// That is another launcher's win, so it cannot go on for ever.
			attempts--
		case mayRetry && filled: // another card may still do
		case mayRetry && stale:
			attempt.withdraw()
		default:
			return attempt, err
		}
	}
}

// A filledError is the refusal of a card that filled while it was being claimed.
type filledError struct{ error }

func (e filledError) Unwrap() error { return e.error }

// attempt reads the machine and applies once. Its answer is stale if the launcher
// was suspended meanwhile: the cards may have changed since.
func (q acquisition) attempt(ctx context.Context) (a Attempt, stale bool, err error) {
	reading, err := q.driver.Read(ctx, nil)
	if err != nil {
		return a, false, err
	}
	applicant, err := q.launcher.Apply(ctx, reading.Snapshot)
	if err != nil {
		return a, false, err
	}
	if applicant.hasJob() {
		q.findDeleted()
	}
	a, err = q.ledger.apply(reading.Snapshot, applicant)
	// This is judged first: the time that a slow driver takes is no reason to ask again.
	stale = reading.stale()

	promisesRoom := applicant.Request.Reserve || applicant.Request.Exclusive
	if a.Claim == nil || !promisesRoom {
		return a, stale, err
	}
	again, err := q.confirm(ctx, a)
	if err != nil {
		a.withdraw()
		return a, false, err
	}
	return a, stale || again.stale(), nil
}

// confirm reads the claimed cards again, now that the claim is published. Only such
// a reading misses nothing: since the first, a job may have allocated, died and
// dropped its own claim, while the driver has yet to release its memory.
func (q acquisition) confirm(ctx context.Context, a Attempt) (Reading, error) {
	var indices []int
	for _, g := range a.Choice.GPUs {
		indices = append(indices, g.Index)
	}
	reading, err := q.driver.Read(ctx, indices)
	if err != nil {
		return reading, err
	}
	if err := a.Applicant.stillFits(a.Choice, reading.Snapshot, a.others); err != nil {
		return reading, filledError{err}
	}
	return reading, nil
}
