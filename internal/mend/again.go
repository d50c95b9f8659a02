package mend

import (
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

const (
	// ShortRun is how long an attempt can last and have little that a second start could overwrite.
	ShortRun = 10 * time.Minute
	// A borrower's pause grows quickly, so that it soon outlasts the gaps in a stream of short jobs.
	firstYieldPause, yieldGrowth, longestYieldPause = 5 * time.Second, 3, 10 * time.Minute
	firstRetryPause, retryGrowth, longestRetryPause = time.Second, 2, time.Minute
)

// A Reason is why a job runs again.
type Reason string

// The reasons. The last three are no fault of the job's, and each is called mending.
const (
	Yield Reason = "yield"
	Retry Reason = "retry"

	WrongGuess      Reason = "guess"
	GreedyNeighbour Reason = "neighbour"
	BadCard         Reason = "bad-gpu"
)

// A Past is what a job's earlier attempts leave for the next. It is zero for the first.
type Past struct {
	Retries int
	Mended  bool
	// Alone means that the job now takes GPUs of its own. Left are those that failed it.
	Alone bool
	Left  []Blame

	hasYielded             bool
	yieldPause, retryPause time.Duration
}

// A Decision is what follows an attempt.
type Decision struct {
	// Again is empty if the job is over.
	Again Reason
	Pause time.Duration
	Past  Past
	// Withheld is a reason that there was to run it again, but for a risk.
	Withheld Reason
}

// Decide says whether and how a job runs again.
func Decide(spec job.Unattended, past Past, e Ending) Decision {
	d := Decision{Past: past}
	mend := mending(spec, past, e)
	mayRepeat := e.Lasted < ShortRun || spec.Retries() > 0 || spec.Preemptible
	switch {
	case e.Kind == Yielded:
		d.yield(e.Lasted)
	case e.Asked || !spec.Detach:
	case mend != "" && mayRepeat:
		d.mend(mend, e.Blamed)
	case e.Kind == Failed && past.Retries < spec.Retries():
		d.retry()
	default:
		d.Withheld = mend
	}
	if d.Again != "" && e.MayStillRun {
		return Decision{Past: past, Withheld: d.Again}
	}
	return d
}

func mending(spec job.Unattended, past Past, e Ending) Reason {
	forbidden := spec.Retry != nil && *spec.Retry == 0
	switch why := e.Why(); {
	case forbidden || past.Mended:
		return ""
	case why == job.BadGPU && len(e.Blamed) > 0 && e.CanMove:
		return BadCard
	case why == job.GPUOutOfMemory && e.Starved:
		return GreedyNeighbour
	case e.Guessed && why == job.Overrun, e.Guessed && why == job.GPUOutOfMemory && e.Shared:
		return WrongGuess
	}
	return ""
}

// yield has no pause after the first, nor after a run that was worth its start.
func (d *Decision) yield(lasted time.Duration) {
	if d.Past.hasYielded && lasted < ShortRun {
		d.Pause = min(max(firstYieldPause, d.Past.yieldPause*yieldGrowth), longestYieldPause)
	}
	d.Again, d.Past.hasYielded, d.Past.yieldPause = Yield, true, d.Pause
}

func (d *Decision) retry() {
	d.Again, d.Pause = Retry, min(max(firstRetryPause, d.Past.retryPause*retryGrowth), longestRetryPause)
	d.Past.retryPause = d.Pause
	d.Past.Retries++
}

func (d *Decision) mend(reason Reason, blamed []Blame) {
	d.Again, d.Past.Mended = reason, true
	d.Past.Alone, d.Past.Left = reason != BadCard, blamed
}
