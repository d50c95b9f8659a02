package ledger

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// Claims returns the claims as placement takes them, with each process that the
// driver lists given to the nearest job above it.
func (s State) Claims(snapshot placement.Snapshot) []placement.Claim { return s.claims(snapshot, "") }

// claims are those that count for a launcher in a Slurm step, or in none.
func (s State) claims(snapshot placement.Snapshot, slurm string) []placement.Claim {
	var claims []placement.Claim
	jobs := owners{byKeeper: map[proc.ID]int{}, byNotedPID: map[int]int{}}
	for _, e := range inStep(s.Jobs, slurm) {
		if e.recognisable(snapshot) {
			jobs.add(e, len(claims))
		}
		claims = append(claims, e.claim(snapshot))
	}
	for _, e := range inStep(s.Abandoned, slurm) {
		claim := e.claim(snapshot)
		claim.Abandoned, claim.EndsBy = true, time.Time{}
		claims = append(claims, claim)
	}
	if len(jobs.byKeeper) == 0 {
		return claims
	}
	for _, pid := range listedPIDs(snapshot) {
		if i, found := jobs.of(pid); found {
			claims[i].PIDs = append(claims[i].PIDs, pid)
		}
	}
	return claims
}

// inStep leaves out other steps' jobs for a launcher inside a Slurm step: Slurm
// has already decided who shares what.
func inStep(jobs []Entry, slurm string) []Entry {
	if slurm == "" {
		return jobs
	}
	return filter(jobs, func(e Entry) bool { return e.Slurm == slurm })
}

// recognisable reports whether the job's PIDs, the driver's and ours are the same.
func (e Entry) recognisable(snapshot placement.Snapshot) bool {
	return e.Scope.Local() && !snapshot.ForeignPIDs
}

func (e Entry) claim(snapshot placement.Snapshot) placement.Claim {
	c := placement.Claim{
		ID: e.ID, Within: e.Within, User: e.User, Settled: e.Note.Settled,
		Exclusive: e.Exclusive, AmongSiblings: e.AmongSiblings, Opaque: !e.recognisable(snapshot),
		Since: e.Since, EndsBy: e.endsBy(),
	}
	if e.makesWay() {
		c.Preemptible = e.Preemptible
		c.Leaving = e.isLeaving()
		if e.Note.Offered {
			c.IdleSince = e.Note.IdleSince
		}
	}
	for _, share := range e.Shares {
		c.Shares = append(c.Shares, placement.Share{UUID: share.UUID, Reserved: share.Reserved})
		g, found := snapshot.Find(share.UUID)
		if found && !hasFigures(g) {
			c.Opaque = true
		}
	}
	return c
}

// endsBy returns when the job is sure to have released its GPUs, or zero.
func (e Entry) endsBy() time.Time {
	end := e.Note.EndsBy
	if end.IsZero() && e.TimeLimit > 0 {
		end = e.Deadline().Add(e.Ending)
	}
	// A suspended launcher does not release its claim.
	if time.Now().After(end) || e.launcherStopped() {
		return time.Time{}
	}
	return end
}

// hasFigures reports whether the driver says how much each process holds on g.
func hasFigures(g placement.GPU) bool {
	return g.Listed && !slices.ContainsFunc(g.Processes, func(p placement.Process) bool { return p.Bytes == placement.Unknown })
}

func listedPIDs(snapshot placement.Snapshot) []int {
	var pids []int
	for _, g := range snapshot.GPUs {
		for _, p := range g.Processes {
			pids = append(pids, p.PID)
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// owners finds the job that a process belongs to, as an index of the claims.
type owners struct {
	byKeeper   map[proc.ID]int
	byNotedPID map[int]int
}

func (o owners) add(e Entry, index int) {
	o.byKeeper[e.Keeper] = index
	for _, p := range e.Note.Processes {
		o.byNotedPID[p.PID] = index // nested jobs are added later, and win
	}
}

func (o owners) of(pid int) (index int, found bool) {
	visible := false
	for ancestor := range proc.Lineage(pid) {
		visible = true
		if index, found := o.byKeeper[ancestor.ID]; found {
			return index, true
		}
	}
	if visible {
		return 0, false
	}
	// Under hidepid, and for a process that has died, there is only the job's word.
	index, found = o.byNotedPID[pid]
	return index, found
}
