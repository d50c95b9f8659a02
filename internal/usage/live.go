package usage

import (
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/placement"
)

// Live returns the jobs that hold a claim now, as far as their claims tell. That is
// all there is of a job that has only just started, or whose launcher records nothing.
func Live(state ledger.State, gpus placement.Snapshot, now time.Time) []Run {
	running := map[jobKey]bool{}
	for _, job := range state.Jobs {
		running[jobKey{job.User, job.ID}] = true
	}
	var runs []Run
	for _, job := range state.Jobs {
		run := Run{
			User: job.User, ID: job.ID, Host: blank, Start: job.Since, End: now,
			EndedBy: Running, ExitCode: placement.Unknown, Nested: running[jobKey{job.User, job.Within}],
		}
		for _, share := range job.Shares[:min(len(job.Shares), maxCards)] {
			card := Card{UUID: toWord(share.UUID), Label: blank, Reserved: share.Reserved, Peak: placement.Unknown, Utilization: placement.Unknown}
			if g, found := gpus.Find(share.UUID); found {
				card = NewCard(g, share.Reserved, job.Exclusive)
			}
			run.Cards = append(run.Cards, card)
		}
		if run.Start.UnixMilli() >= firstMilli && run.Start.Before(now) {
			runs = append(runs, run)
		}
	}
	return runs
}

// NewCard returns a job's use of a GPU, before any of it has been measured.
func NewCard(g placement.GPU, reserved int64, exclusive bool) Card {
	if exclusive {
		reserved = max(reserved, g.Total)
	}
	return Card{UUID: g.UUID, Label: g.Label(), Reserved: reserved, Peak: placement.Unknown, Utilization: placement.Unknown}
}

// liveJobs are the live runs of which no record has been found so far.
type liveJobs map[jobKey]Run

type jobKey struct {
	user int
	id   string
}

func indexLive(runs []Run) liveJobs {
	jobs := liveJobs{}
	for _, run := range runs {
		jobs[jobKey{run.User, run.ID}] = run
	}
	return jobs
}

// drop takes out and returns the live run that a record is of. A claim is made just
// before its run starts, so a borrower's earlier runs do not match.
func (jobs liveJobs) drop(recorded Run) (Run, bool) {
	key := jobKey{recorded.User, recorded.ID}
	live, found := jobs[key]
	if !found || recorded.Start.UnixMilli() < live.Start.UnixMilli() {
		return Run{}, false
	}
	delete(jobs, key)
	return live, true
}

// extend has a recorded run last until now, if it still holds its claim.
func (jobs liveJobs) extend(recorded Run) Run {
	live, found := jobs.drop(recorded)
	if found && recorded.EndedBy == Running && live.End.After(recorded.End) {
		recorded.End = live.End
	}
	return recorded
}
