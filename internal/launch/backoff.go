package launch

import "time"

const (
	// steadyRun is how long a run must last to have been worth its start.
	steadyRun = 10 * time.Minute
	// The pause grows quickly, so that it soon outlasts the gaps in a stream of short jobs.
	firstPause, pauseGrowth, longestPause = 5 * time.Second, 3, 10 * time.Minute
)

// A Backoff keeps a borrower whose runs keep being cut short from starting at every gap.
type Backoff struct {
	hasYielded bool
	pause      time.Duration
}

// Next returns the pause after a run that yielded. There is none after the first, nor
// after a steady one.
func (b *Backoff) Next(ran time.Duration) time.Duration {
	if b.hasYielded && ran < steadyRun {
		b.pause = min(max(firstPause, b.pause*pauseGrowth), longestPause)
	} else {
		b.pause = 0
	}
	b.hasYielded = true
	return b.pause
}
