package queue

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// longestEnding is the most that a launch which does not queue gives another job to
// end, whatever that job's files say.
const longestEnding = time.Hour

// An endingJob is one whose GPUs should be free by a deadline.
type endingJob struct {
	ledger.Entry
	deadline time.Time
	// provenOnly limits its memory to that of the processes in its note.
	provenOnly bool
}

// endings returns the ending jobs without which a launcher would fit, and when the last
// of them should have gone.
func (v View) endings(own ledger.Record, user int) (jobs []ledger.Entry, deadline time.Time) {
	ending := v.endingJobs(own)
	if len(ending) == 0 {
		return nil, deadline
	}
	turn := v.placeOf(own, user, ending...).Turn
	if turn.Err != nil {
		return nil, deadline
	}
	// If none is on its GPUs, their end moves a waiter that holds those back.
	if inTheWay := lists.Filter(ending, func(job endingJob) bool { return v.isOnAny(job.Entry, turn.Choice.GPUs) }); len(inTheWay) > 0 {
		ending = inTheWay
	}
	for _, job := range ending {
		if !slices.ContainsFunc(jobs, job.SameJob) {
			jobs = append(jobs, job.Entry)
		}
		deadline = later(deadline, job.deadline)
	}
	return jobs, v.Now.Add(min(deadline.Sub(v.Now), longestEnding))
}

// endingJobs returns the jobs that are being ended or have just gone, and that are within
// their deadlines. Where nobody noted when that began, the launcher's arrival stands for it.
func (v View) endingJobs(own ledger.Record) (jobs []endingJob) {
	lateMemory := func(e ledger.Entry, from time.Time) time.Time { return from.Add(min(e.Ending, ledger.Lingering)) }
	for _, e := range inStep(v.Jobs, own.Slurm) {
		switch {
		case e.ID == own.Within: // its end is the launcher's too
		case !e.Note.EndsBy.IsZero():
			jobs = append(jobs, endingJob{Entry: e, deadline: e.Note.EndsBy})
		case e.Orphaned:
			jobs = append(jobs, endingJob{Entry: e, deadline: own.Since.Add(e.Ending)})
		}
	}
	for _, e := range inStep(v.Abandoned, own.Slurm) {
		if e.Exiting { // the driver frees a process's memory as it exits, which can take seconds
			jobs = append(jobs, endingJob{Entry: e, deadline: lateMemory(e, own.Since)})
		}
	}
	for _, e := range inStep(v.Ended, own.Slurm) {
		switch {
		case hasID(v.Jobs, e.ID): // it has only renewed its claim
		case e.Gone.IsZero(): // it may have been dead for days
			jobs = append(jobs, endingJob{Entry: e, deadline: lateMemory(e, own.Since), provenOnly: true})
		default:
			jobs = append(jobs, endingJob{Entry: e, deadline: lateMemory(e, e.Gone)})
		}
	}
	return lists.Filter(jobs, func(job endingJob) bool { return v.Now.Before(job.deadline) })
}

// without returns the machine as it should be once some jobs have gone. It tells placement
// what each holds beyond its living processes.
func (v View) without(gone []endingJob, step string) (placement.Snapshot, []placement.Claim) {
	claims := v.claims(step)
	if len(gone) == 0 {
		return v.marked(), claims
	}
	var ids []string
	counted := counted{pids: map[int]bool{}, bytes: map[string]int64{}}
	for _, job := range gone {
		if slices.Contains(ids, job.ID) { // an earlier run of a borrower
			continue
		}
		claims = slices.DeleteFunc(claims, func(c placement.Claim) bool { return c.ID == job.ID })
		claims, ids = append(claims, v.lastClaim(job, counted)), append(ids, job.ID)
	}
	return v.marked().Without(ids, claims)
}

// counted is what earlier ending jobs have been taken to hold. Bytes are by UUID.
type counted struct {
	pids  map[int]bool
	bytes map[string]int64
}

// lastClaim is an ending job's claim, with what the driver has yet to release of it.
func (v View) lastClaim(job endingJob, counted counted) placement.Claim {
	c := v.claim(job.Entry)
	for i, share := range job.Shares {
		g, _ := v.Snapshot.Find(share.UUID)
		for _, p := range g.Processes {
			if !c.Opaque && !counted.pids[p.PID] && v.goesWith(job, p.PID) {
				c.PIDs, counted.pids[p.PID] = append(c.PIDs, p.PID), true
			}
		}
		if !job.provenOnly {
			c.Shares[i].Estimate = max(0, estimate(g, share, c.Opaque, counted.bytes[g.UUID]))
			counted.bytes[g.UUID] += c.Shares[i].Estimate
		}
	}
	// With no estimate, placement would take all that is there for an opaque job's.
	c.Opaque = c.Opaque && !slices.ContainsFunc(c.Shares, func(s placement.Share) bool { return s.Estimate == 0 })
	return c
}

// goesWith reports whether a process is the job's, or is dead and may have been.
func (v View) goesWith(job endingJob, pid int) bool {
	owner := v.Owners[pid]
	remains := slices.ContainsFunc(slices.Concat(job.Remains, job.Contained), func(p proc.Stat) bool { return p.PID == pid })
	if remains || owner == job.Attempt() {
		return true
	}
	if !v.Dead[pid] {
		return false
	}
	noted := slices.ContainsFunc(job.Note.Processes, func(id proc.ID) bool { return id.PID == pid })
	// The note of the job's parent lists the job's processes too.
	anothers := owner.ID != "" && owner.ID != job.Within
	if anothers {
		return false
	}
	return noted || !job.provenOnly
}

// estimate is the memory that has come since the job started and has no owner, for some
// drivers do not list a process that has died. For a job whose processes cannot be told
// from others', it is all that has come, up to its reservation.
func estimate(g placement.GPU, share ledger.Share, opaque bool, counted int64) int64 {
	if !opaque {
		return usageOf(g).Unowned - max(0, share.Before.Unowned) - counted
	}
	come := g.Used - max(0, share.Before.Used) - counted
	if share.Reserved > 0 {
		return min(come, share.Reserved)
	}
	return come
}
