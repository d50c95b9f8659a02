package queue

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// A View is all that is known of the machine at one moment. Its methods are pure.
type View struct {
	ledger.State
	Snapshot placement.Snapshot
	Now      time.Time
	// Owners gives each process that the driver lists to a claim. Dead are those of them
	// that have died.
	Owners map[int]ledger.Attempt
	Dead   map[int]bool

	// The rest is what went wrong for the viewer.

	// Fault is why there is no fresh Snapshot, or no keeper.
	Fault error
	// Unusable is why the state directory cannot be read or written.
	Unusable error
	// Filled is the refusal of GPUs that fill whenever they have been claimed.
	Filled error
	// Placeless means that its wait record could never be published.
	Placeless bool
}

// Look adds to a state and a snapshot what /proc says of the driver's processes.
func Look(state ledger.State, s placement.Snapshot) View {
	v := View{State: state, Snapshot: s, Now: time.Now(), Owners: map[int]ledger.Attempt{}, Dead: map[int]bool{}}
	if len(state.Jobs)+len(state.Abandoned)+len(state.Ended) == 0 {
		return v
	}
	byAncestor, byNote := map[proc.ID]ledger.Attempt{}, map[int]ledger.Attempt{}
	for _, job := range lists.Filter(state.Jobs, v.recognises) {
		byAncestor[job.Keeper] = job.Attempt()
		for _, p := range job.Note.Processes {
			byNote[p.PID] = job.Attempt() // nested jobs come later, and win
			if job.Note.Container != "" {
				byAncestor[p] = job.Attempt()
			}
		}
	}
	for _, g := range s.GPUs {
		for _, p := range g.Processes {
			v.Owners[p.PID], v.Dead[p.PID] = lookUp(p.PID, byAncestor, byNote)
		}
	}
	return v
}

// lookUp finds the nearest job above a process.
func lookUp(pid int, byAncestor map[proc.ID]ledger.Attempt, byNote map[int]ledger.Attempt) (owner ledger.Attempt, dead bool) {
	visible := false
	for ancestor := range proc.Lineage(pid) {
		if !visible {
			visible, dead = true, ancestor.Dead()
		}
		if owner, found := byAncestor[ancestor.ID]; found {
			return owner, dead
		}
	}
	if visible {
		return ledger.Attempt{}, dead
	}
	// Under hidepid, and for a process that has died, there is only the job's word.
	return byNote[pid], !proc.Exists(pid)
}

// recognises reports whether the job's PIDs, the driver's and ours are the same.
func (v View) recognises(job ledger.Entry) bool { return job.Local && !v.Snapshot.ForeignPIDs }

// Claims returns the claims as placement takes them.
func (v View) Claims() []placement.Claim { return v.claims("") }

// claims are those that count for a launcher in a Slurm step, or in none.
func (v View) claims(step string) (claims []placement.Claim) {
	pids := map[ledger.Attempt][]int{}
	for pid, owner := range v.Owners {
		pids[owner] = append(pids[owner], pid)
	}
	for _, job := range inStep(v.Jobs, step) {
		c := v.claim(job)
		c.PIDs = pids[job.Attempt()]
		claims = append(claims, c)
	}
	for _, job := range inStep(v.Abandoned, step) {
		c := v.claim(job)
		c.Abandoned, c.EndsBy = true, time.Time{}
		claims = append(claims, c)
	}
	return claims
}

// inStep leaves out other steps' jobs for a launcher inside a Slurm step: Slurm has
// already decided who shares what.
func inStep(jobs []ledger.Entry, step string) []ledger.Entry {
	if step == "" {
		return jobs
	}
	return lists.Filter(jobs, func(e ledger.Entry) bool { return e.Slurm == step })
}

func (v View) claim(job ledger.Entry) placement.Claim {
	c := placement.Claim{
		ID: job.ID, Within: job.Within, User: job.User, Since: job.Since, EndsBy: v.endsBy(job), Settled: job.Note.Settled,
		Exclusive: job.Exclusive, AmongSiblings: job.AmongSiblings, Opaque: !v.recognises(job),
	}
	// Only its own launcher ends a job, so nobody counts on one that would not answer.
	if job.Beating && !job.Suspended && !job.Orphaned {
		c.Loan, c.Leaving = job.Loan, isLeaving(job)
		if job.Note.Offered {
			c.IdleSince = job.Note.IdleSince
		}
	}
	for _, share := range job.Shares {
		c.Shares = append(c.Shares, placement.Share{UUID: share.UUID, Reserved: share.Reserved})
		if g, found := v.Snapshot.Find(share.UUID); found && !hasFigures(g) {
			c.Opaque = true
		}
	}
	return c
}

// isLeaving reports whether a job has begun to make way.
func isLeaving(job ledger.Entry) bool {
	isEndingBorrower := job.Preemptible && !job.Note.EndsBy.IsZero()
	return job.Note.Yielding || isEndingBorrower
}

// endsBy returns when a job is sure to have released its GPUs, or zero.
func (v View) endsBy(job ledger.Entry) time.Time {
	end := job.Note.EndsBy
	if end.IsZero() && job.TimeLimit > 0 {
		end = job.Deadline().Add(job.Ending)
	}
	// A suspended launcher does not release its claim.
	if v.Now.After(end) || job.Suspended {
		return time.Time{}
	}
	return end
}

// hasFigures reports whether the driver says how much each process holds on g.
func hasFigures(g placement.GPU) bool {
	return g.Listed && !slices.ContainsFunc(g.Processes, func(p placement.Process) bool { return p.Bytes == placement.Unknown })
}

// marked returns the snapshot with the marks on its GPUs.
func (v View) marked() placement.Snapshot {
	s := v.Snapshot
	s.GPUs = slices.Clone(s.GPUs)
	for _, mark := range v.Marks {
		for i, g := range s.GPUs {
			share, _ := v.shareOn(mark, g)
			s.GPUs[i].Marked += share.Reserved
		}
	}
	return s
}

// shareOn returns a job's part of g's memory.
func (v View) shareOn(job ledger.Entry, g placement.GPU) (ledger.Share, bool) {
	return lists.Find(job.Shares, func(share ledger.Share) bool {
		claimed, found := v.Snapshot.Find(share.UUID)
		return found && claimed.SharesMemory(g)
	})
}

func (v View) isOnAny(job ledger.Entry, gpus []placement.GPU) bool {
	return slices.ContainsFunc(gpus, func(g placement.GPU) bool {
		_, found := v.shareOn(job, g)
		return found
	})
}

func usageOf(g placement.GPU) ledger.Usage {
	listed := g.Held(func(placement.Process) bool { return true })
	return ledger.Usage{Used: g.Used, Unowned: max(0, g.Used-listed)}
}
