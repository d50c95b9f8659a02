package jobs

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
)

// timedRuns is how many of a sweep's latest runs say how long the others will take.
const timedRuns = 50

// A sweepProgress is how far a sweep has got.
type sweepProgress struct {
	id, name string
	total    int
	count    map[job.State]int
	// left is zero if it is not known.
	left time.Duration
	// slurmID is its array's, if it is one, and slurmReason why that waits.
	slurmID, slurmReason string
}

// progressOf opens the files of only a few runs, however many there are.
func (k Known) progressOf(runs job.List) (sweepProgress, error) {
	p := sweepProgress{id: runs[0].Sweep, name: runs[0].Name, total: len(runs), count: map[job.State]int{}}
	p.slurmID, p.slurmReason = k.arrayOf(runs)
	for _, j := range runs {
		p.count[j.State]++
	}
	running := runs.In(job.Running)
	if len(running) == 0 {
		return p, nil
	}
	succeeded := runs.In(job.Succeeded)
	slices.SortFunc(succeeded, func(a, b *job.Job) int { return b.Ended.Compare(a.Ended) })
	sample, err := k.Runs(slices.Concat(running, succeeded[:min(len(succeeded), timedRuns)]))
	if p.count[job.Held] == 0 {
		p.left = timeLeft(sample, p.count[job.Queued], time.Now())
	}
	return p, err
}

// timeLeft supposes that as many go on running at once, each for as long as those that
// have succeeded did on average. It is zero if that says nothing, as when the last runs
// have already taken longer.
func timeLeft(sample []history.Run, queued int, now time.Time) time.Duration {
	var total time.Duration
	var timed int
	var elapsed []time.Duration
	for _, run := range sample {
		if run.State() == job.Running {
			elapsed = append(elapsed, ranFor(run, now))
		} else if run.State() == job.Succeeded {
			total, timed = total+run.Lasted(), timed+1
		}
	}
	if timed == 0 || len(elapsed) == 0 {
		return 0
	}
	mean, places := total/time.Duration(timed), len(elapsed)
	// The places come free in this order, and the queued runs take them in turn.
	slices.Sort(elapsed)
	slices.Reverse(elapsed)
	last := places + queued - 1
	left := max(0, mean-elapsed[last%places]) + time.Duration(last/places)*mean
	return (left + time.Second - 1).Truncate(time.Second)
}

func (p sweepProgress) ended() int {
	return p.count[job.Succeeded] + p.count[job.Failed] + p.count[job.Cancelled]
}

// state is that of the run which tells most. A sweep has succeeded only if all have.
func (p sweepProgress) state() job.State {
	for _, state := range []job.State{job.Running, job.Queued, job.Held, job.Failed, job.Cancelled} {
		if p.count[state] > 0 {
			return state
		}
	}
	return job.Succeeded
}
