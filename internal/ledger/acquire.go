package ledger

import (
	"context"
	"errors"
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
	// ErrTimedOut comes with the last refusal when a wait reaches its deadline.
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
}

// A Launcher is the caller of Acquire.
type Launcher interface {
	// Prepare comes before the driver is read for a try.
	Prepare() error
	// Apply says what the launcher wants of the machine as it is now.
	Apply(context.Context, placement.Snapshot) (Applicant, error)
	// Queued hears, once, of the attempt after which the launcher waits.
	Queued(Attempt)
	// Waiting hears of the place in the queue, whenever the launcher goes to sleep
	// or moves.
	Waiting(place int)
}

// An Attempt is one look at the machine and the ledger.
type Attempt struct {
	Answer
	Applicant Applicant
	Snapshot  placement.Snapshot
}

// Acquire is the whole protocol: it chooses GPUs, claims them, and checks the
// claim, queueing first if the applicant waits. A refusal comes with its attempt.
func (l *Ledger) Acquire(ctx context.Context, driver Driver, launcher Launcher) (Attempt, error) {
	attempt, err := l.try(ctx, driver, launcher)
	if attempt.Applicant.Waits && mayFitLater(err) {
		return l.queue(ctx, driver, launcher, attempt, err)
	}
	return attempt, err
}

func mayFitLater(err error) bool {
	refusal, refused := errors.AsType[*placement.Refusal](err)
	return refused && !refusal.Never
}

// try repeats an attempt until its answer can be trusted.
func (l *Ledger) try(ctx context.Context, driver Driver, launcher Launcher) (Attempt, error) {
	if err := launcher.Prepare(); err != nil {
		return Attempt{}, err
	}
	for attempts := 1; ; attempts++ {
		attempt, stale, err := l.attempt(ctx, driver, launcher)
		lostRace := errors.Is(err, ErrStale)
		_, filled := errors.AsType[filledError](err)
		mayRetry := attempts < maxAttempts
		switch {
		case lostRace:
			// That is another launcher's win, so it cannot go on for ever.
			attempts--
		case mayRetry && filled:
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
func (l *Ledger) attempt(ctx context.Context, driver Driver, launcher Launcher) (a Attempt, stale bool, err error) {
	reading, err := driver.Read(ctx, nil)
	if err != nil {
		return a, false, err
	}
	a.Snapshot = reading.Snapshot
	a.Applicant, err = launcher.Apply(ctx, a.Snapshot)
	if err != nil {
		return a, false, err
	}
	a.Answer, err = l.Try(a.Snapshot, a.Applicant)
	// This is judged first: the time that a slow driver takes is no reason to ask again.
	stale = reading.stale()

	request := a.Applicant.Request
	needsClaim := request.Exclusive && a.Applicant.Keeper.PID != 0
	if needsClaim && a.Unusable != nil {
		return a, false, ErrNoClaim
	}
	promisesRoom := request.Reserve || request.Exclusive
	if a.Claim == nil || !promisesRoom {
		return a, stale, err
	}
	again, err := a.confirm(ctx, driver)
	if err != nil {
		a.withdraw()
		return a, false, err
	}
	return a, stale || again.stale(), nil
}

// confirm reads the claimed cards again, now that the claim is published.
func (a Attempt) confirm(ctx context.Context, driver Driver) (Reading, error) {
	var indices []int
	for _, g := range a.Choice.GPUs {
		indices = append(indices, g.Index)
	}
	reading, err := driver.Read(ctx, indices)
	if err != nil {
		return reading, err
	}
	if err := a.Applicant.Recheck(a.Answer, reading.Snapshot); err != nil {
		return reading, filledError{err}
	}
	return reading, nil
}

func (a *Attempt) withdraw() {
	if a.Claim != nil {
		a.Claim.Release()
		a.Claim = nil
	}
}

// queue waits for the launcher's turn, after an attempt that was refused.
func (l *Ledger) queue(ctx context.Context, driver Driver, launcher Launcher, attempt Attempt, refusal error) (Attempt, error) {
	waiting := ctx
	if deadline := attempt.Applicant.Deadline; !deadline.IsZero() {
		var cancel context.CancelFunc
		waiting, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	if waiting.Err() != nil {
		return attempt, errors.Join(ErrTimedOut, refusal)
	}
	ticket := l.Enqueue(attempt.Snapshot, attempt.Applicant)
	defer ticket.Leave()
	launcher.Queued(attempt)

	source := Source{
		Read: func(ctx context.Context) (placement.Snapshot, error) {
			reading, err := driver.Read(ctx, nil)
			return reading.Snapshot, err
		},
		Rest: driver.Close,
	}
	for mayFitLater(refusal) {
		launcher.Waiting(attempt.Place)
		err := ticket.Wait(waiting, source, launcher.Waiting)
		if errors.Is(err, context.DeadlineExceeded) {
			return attempt, errors.Join(ErrTimedOut, refusal)
		}
		if err != nil {
			return attempt, err
		}
		attempt, refusal = l.try(ctx, driver, launcher)
	}
	return attempt, refusal
}
