package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// secondLook is the pause before a refusal is final. A job that was signalled just
// before the launch needs a moment to note that it is ending. And one that ended
// between the reading and the scan has left its memory in the first, and no claim in
// the second.
const secondLook = 50 * time.Millisecond

// longestEnding is the most that a launch which does not queue gives another job to
// end, whatever that job's files say.
const longestEnding = time.Hour

// Endings are the jobs whose end would make room for a request.
type Endings struct {
	Jobs []Entry
	// Deadline is when the last of them should have gone.
	Deadline time.Time
}

// awaitEndings tries again for as long as a refusal is due to jobs that are ending,
// and until their deadline at most.
func (q acquisition) awaitEndings(ctx context.Context, attempt Attempt, err error) (Attempt, error) {
	began := time.Now()
	var deadline time.Time
	lookedTwice := false
	for isRefusal(err) && !shouldQueue(attempt, err) {
		endings, helps := attempt.endings()
		if helps && deadline.IsZero() {
			deadline = endings.Deadline
			q.launcher.AwaitingEnd(endings)
		}
		pause := backoff(time.Since(began))
		switch {
		case helps && time.Now().Before(deadline):
			lookedTwice = false
		case mayFitLater(err) && !lookedTwice:
			pause, lookedTwice = secondLook, true
		default:
			return attempt, err
		}
		select {
		case <-ctx.Done():
			return attempt, ctx.Err()
		case <-time.After(pause):
		}
		attempt, err = q.try(ctx)
	}
	return attempt, err
}

// An endingJob is one whose GPUs should be free by a deadline.
type endingJob struct {
	Entry
	deadline time.Time
	// provenOnly limits its memory to that of the processes in its note.
	provenOnly bool
}

// endings reports whether the applicant would fit once the ending jobs have gone.
func (a Attempt) endings() (_ Endings, helps bool) {
	applicant := a.Applicant
	ending := a.State.endingJobs(applicant)
	if len(ending) == 0 {
		return Endings{}, false
	}
	snapshot, claims := without(ending, a.Snapshot, a.State.claims(a.Snapshot, applicant.Slurm))
	turn, _ := applicant.schedule(snapshot, claims, a.State)
	if turn.Err != nil {
		return Endings{}, false
	}

	inTheWay := filter(ending, func(job endingJob) bool { return slices.ContainsFunc(turn.Choice.GPUs, job.isOn(a.Snapshot)) })
	if len(inTheWay) == 0 { // their end moves a waiter, which holds the GPU back
		inTheWay = ending
	}
	var endings Endings
	for _, job := range inTheWay {
		if !slices.ContainsFunc(endings.Jobs, job.sameJob) {
			endings.Jobs = append(endings.Jobs, job.Entry)
		}
		if job.deadline.After(endings.Deadline) {
			endings.Deadline = job.deadline
		}
	}
	if latest := time.Now().Add(longestEnding); endings.Deadline.After(latest) {
		endings.Deadline = latest
	}
	return endings, true
}

// endingJobs returns the jobs that are being ended or have just gone, and that are
// within their deadlines. Where nobody noted when that began, the applicant's arrival
// stands for it.
func (s State) endingJobs(a Applicant) []endingJob {
	var jobs []endingJob
	for _, e := range inStep(s.Jobs, a.Slurm) {
		switch {
		case e.ID == a.Request.Within: // its end is the applicant's too
		case !e.Note.EndsBy.IsZero():
			jobs = append(jobs, endingJob{Entry: e, deadline: e.Note.EndsBy})
		case e.launcherDied():
			jobs = append(jobs, endingJob{Entry: e, deadline: a.Since.Add(e.Ending)})
		}
	}
	for _, e := range inStep(s.Abandoned, a.Slurm) {
		if e.onlyExiting() {
			jobs = append(jobs, endingJob{Entry: e, deadline: a.Since.Add(min(e.Ending, lateMemory))})
		}
	}
	for _, e := range inStep(s.gone, a.Slurm) {
		if slices.ContainsFunc(s.Jobs, func(live Entry) bool { return live.ID == e.ID }) {
			continue // it has only renewed its claim
		}
		job := endingJob{Entry: e, deadline: e.ended.Add(min(e.Ending, lateMemory))}
		if e.ended.IsZero() { // it may have been dead for days
			job.deadline, job.provenOnly = a.Since.Add(min(e.Ending, lateMemory)), true
		}
		jobs = append(jobs, job)
	}
	return filter(jobs, func(job endingJob) bool { return time.Now().Before(job.deadline) })
}

// launcherDied is true of a live claim only while its keeper is ending the job.
func (e Entry) launcherDied() bool { return e.Scope.Local() && hasDied(e.Launcher.PID) }

// onlyExiting is true of a job that was killed together with its supervisors. The
// driver frees a process's memory as it exits, which can take many seconds.
func (e Entry) onlyExiting() bool {
	return !slices.ContainsFunc(e.Remains, func(p proc.Stat) bool { return !proc.Exiting(p.ID) && p.Alive() })
}

// hasDied takes a process that hidepid conceals for alive.
func hasDied(pid int) bool {
	stat, err := proc.ReadStat(pid)
	if err != nil {
		return !proc.Exists(pid)
	}
	return stat.Dead()
}

func (job endingJob) isOn(snapshot placement.Snapshot) func(placement.GPU) bool {
	return func(g placement.GPU) bool {
		_, found := job.shareOn(g, snapshot)
		return found
	}
}

func (job endingJob) shareOn(g placement.GPU, snapshot placement.Snapshot) (Share, bool) {
	for _, share := range job.Shares {
		claimed, found := snapshot.Find(share.UUID)
		if found && claimed.SharesMemory(g) {
			return share, true
		}
	}
	return Share{}, false
}
