package batch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/client"
)

// resultPatience is how long NFS may hide the result of a job that has completed.
const resultPatience = 50 * time.Second

// A view is gpurun's records and Slurm's listing at one moment.
type view struct {
	// all are the jobs from before the listing, and runs those of them on Slurm from after it.
	all     job.List
	runs    map[string]history.Run
	listing client.Listing
	last    history.Inquiry
	now     time.Time
	// cluster returns the name of the one that was listed, or "". That takes a request.
	cluster     func() string
	isWithdrawn func(id string) bool
}

// judge returns the jobs that Slurm has ended and gpurun has not, and what to keep of the listing.
func (v view) judge() (ended []history.Run, next history.Inquiry) {
	next = history.Inquiry{Asked: v.last.Asked, Answered: v.last.Asked, Reasons: map[string]string{}, Completed: map[string]time.Time{}}
	// In this order a job comes after those that it follows, and sees what became of them.
	v.all = slices.Clone(v.all)
	for i, j := range v.all {
		run, found := v.runs[j.ID]
		if !found || run.Slurm == nil || !j.Live() {
			continue
		}
		e, listed := find(v.listing, run)
		since, seenBefore := v.last.Completed[run.ID]
		if !seenBefore {
			since = v.now
		}
		switch {
		case !run.Live():
		case e.State == client.Pending:
			next.Reasons[run.ID] = e.Reason
		case listed && !e.State.Ended():
		case taggedJob(e.Comment) == "" && run.Slurm.Cluster != "" && run.Slurm.Cluster != v.cluster():
			// Another cluster shares the home directory.
		case e.State == client.Completed && v.now.Sub(since) < resultPatience:
			next.Completed[run.ID] = since
		default:
			run = v.end(run, e)
			ended = append(ended, run)
		}
		v.all[i] = run.Job()
	}
	return ended, next
}

// find passes over another job of gpurun's that has got the same ID.
func find(listing client.Listing, run history.Run) (client.Entry, bool) {
	e, listed := listing.Find(run.Slurm.ID)
	if tagged := taggedJob(e.Comment); tagged != "" && tagged != submitted(run.ID) {
		return client.Entry{}, false
	}
	return e, listed
}

// end completes the run of a job that Slurm has ended, or no longer has.
func (v view) end(run history.Run, e client.Entry) history.Run {
	place := *run.Slurm
	place.Reason = ""
	run.Slurm, run.Ended, run.Held = &place, &v.now, false
	// Its gpurun has stored the ending, and only did not know if Slurm would requeue it.
	if run.EndedBy != nil {
		run.Cancelled = v.isWithdrawn(run.ID)
		return run
	}
	f := v.fate(run, e)
	like := report.Outcome{Err: f}.Entry()
	run.ExitCode, run.Error, run.Cancelled, run.EndedBy = like.ExitCode, like.Error, like.Cancelled, like.EndedBy
	return run
}

func (v view) fate(run history.Run, e client.Entry) error {
	lost := func(why string) error {
		return report.Failure{Err: errors.New(why), Status: report.OwnError, EndedBy: history.Lost}
	}
	if v.isWithdrawn(run.ID) {
		return report.Failure{Err: errors.New("cancelled"), Status: report.NoRoom, EndedBy: report.Cancel}
	}
	if run.Waited == nil && len(run.Attempts) == 0 {
		if err := blocked(run.After, v.all); err != nil {
			return err
		}
	}
	switch e.State {
	case "":
		return lost("Slurm no longer has it, and it left no result")
	case client.Timeout:
		return report.Failure{Err: errors.New("Slurm ended it at its time limit"), Status: report.AtLimit, EndedBy: report.TimeLimit} //nolint:staticcheck // a name
	case client.Cancelled:
		return report.Failure{Err: errors.New("it was cancelled in Slurm"), Status: report.NoRoom, EndedBy: report.Cancel}
	}
	return lost(fmt.Sprintf("Slurm lists it as %s (%s), and it left no result", e.State, e.Reason))
}
