package ledger

import (
	"slices"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// without returns the machine as it should be once some jobs have gone.
func without(ending []endingJob, now placement.Snapshot, claims []placement.Claim) (placement.Snapshot, []placement.Claim) {
	later := now
	later.GPUs = slices.Clone(now.GPUs)
	for _, job := range ending {
		leaving := job.claimsAmong(claims)
		claims = filter(claims, func(c placement.Claim) bool { return !slices.Contains(leaving.ids, c.ID) })
		for i, g := range later.GPUs {
			share, found := job.shareOn(g, now)
			switch {
			case !found || g.Free == placement.Unknown:
			case job.claim(now).Opaque:
				later.GPUs[i] = job.withoutEstimate(g, share)
			default:
				later.GPUs[i] = job.withoutProcesses(g, share, leaving.pids, claims)
			}
		}
	}
	return later, claims
}

// A family is a job's claim and those nested in it.
type family struct {
	ids  []string
	pids []int
}

func (job endingJob) claimsAmong(claims []placement.Claim) family {
	var f family
	for _, p := range job.Remains {
		f.pids = append(f.pids, p.PID)
	}
	// Claims come with the oldest first, so a parent before its children.
	for _, c := range claims {
		isNested := slices.Contains(f.ids, c.Within) && !c.Abandoned
		if c.ID == job.ID || isNested {
			f.ids = append(f.ids, c.ID)
			f.pids = append(f.pids, c.PIDs...)
		}
	}
	return f
}

// withoutProcesses takes from g the job's processes, and what the driver has yet to
// release of those that have died.
func (job endingJob) withoutProcesses(g placement.GPU, share Share, own []int, staying []placement.Claim) placement.GPU {
	leaves := func(p placement.Process) bool { return slices.Contains(own, p.PID) || job.leftBehind(p, staying) }
	freed := g.Held(leaves)
	// Some drivers do not list a process that has died.
	unowned := usageOf(g).Unowned
	switch {
	case job.provenOnly:
	case share.Before != nil:
		freed += max(0, unowned-max(0, share.Before.Unowned))
	case freed == 0:
		freed = min(unowned, share.Reserved)
	}
	g.Processes = filter(g.Processes, func(p placement.Process) bool { return !leaves(p) })
	return release(g, freed)
}

// leftBehind reports whether p is a dead process that may have been the job's.
func (job endingJob) leftBehind(p placement.Process, staying []placement.Claim) bool {
	if !hasDied(p.PID) {
		return false
	}
	if slices.ContainsFunc(job.Note.Processes, func(id proc.ID) bool { return id.PID == p.PID }) {
		return true
	}
	// The note of the job's parent lists the job's processes too.
	anothers := slices.ContainsFunc(staying, func(c placement.Claim) bool {
		return c.ID != job.Within && slices.Contains(c.PIDs, p.PID)
	})
	return !anothers && !job.provenOnly
}

// withoutEstimate is for a job whose processes cannot be told from others'. It takes
// from g what has come since the job started, up to its reservation.
func (job endingJob) withoutEstimate(g placement.GPU, share Share) placement.GPU {
	if job.provenOnly {
		return g
	}
	freed := g.Used
	if share.Before != nil {
		freed -= max(0, share.Before.Used)
	}
	if share.Reserved > 0 {
		freed = min(freed, share.Reserved)
	}
	if freed <= 0 {
		return g
	}
	// What stays in use then has no owner, and still keeps the GPU from being idle.
	g.Processes = filter(g.Processes, func(p placement.Process) bool { return p.Resident })
	return release(g, freed)
}

func release(g placement.GPU, bytes int64) placement.GPU {
	bytes = min(bytes, g.Used)
	g.Used -= bytes
	g.Free += bytes
	return g
}
