package batch

import (
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/client"
)

// followed returns the jobs that a dependency stands for now.
func followed(d job.Dependency, all job.List) job.List {
	if !d.Sweep {
		found := all.Where(func(j *job.Job) bool { return j.ID == d.ID })
		return found[max(0, len(found)-1):]
	}
	return all.Where(func(j *job.Job) bool { return j.Sweep == d.ID }).Current()
}

func didNotSucceed(j *job.Job) bool { return !j.Live() && j.State != job.Succeeded }

// blocked returns why a job can never start, or nil.
func blocked(after []job.Dependency, all job.List) error {
	for _, d := range after {
		if failed := followed(d, all).Where(didNotSucceed); len(failed) > 0 && !d.AnyOutcome {
			err := fmt.Errorf("job %s did not succeed, so this one was not started", failed[0].Title())
			return report.Failure{Err: err, Hint: "see 'gpurun history " + failed[0].ID + "'", Status: report.NoRoom, EndedBy: report.Dependency}
		}
	}
	return nil
}

// dependencies returns what Slurm has to wait for, given the runs of all live jobs. Those that
// have ended are left out: Slurm soon forgets them, and then takes a failure for a success.
func dependencies(after []job.Dependency, all job.List, live map[string]history.Run) (words []string, _ error) {
	for _, d := range after {
		kind, jobs := "afterok:", followed(d, all)
		if d.AnyOutcome {
			kind = "afterany:"
		}
		if len(jobs) == 0 {
			return nil, fmt.Errorf("what became of job %s is not known: %w", d.ID, history.ErrNoRun)
		}
		// An array stands for all of its tasks, even a failure that has been requeued since.
		partial := map[string]bool{}
		for _, j := range all.Without(jobs) {
			partial[job.FeedOf(j.ID)] = true
		}
		for _, j := range jobs.Where((*job.Job).Live) {
			place := live[j.ID].Slurm
			if place == nil {
				return nil, fmt.Errorf("--after: Slurm cannot wait for job %s, which is not on Slurm; run 'gpurun await %s' first", j.Title(), j.ID)
			}
			id := place.ID
			if !partial[job.FeedOf(j.ID)] {
				id = client.Array(id)
			}
			words = append(words, kind+id)
		}
	}
	return slices.Compact(words), nil
}
