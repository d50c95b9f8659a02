package placement

import (
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
)

// release returns g as it should be once some jobs have left. Every look ahead goes by
// it: what is worth waiting for, who must yield, and what an ending job frees.
func (t claimTree) release(g GPU, leaving, staying tally) GPU {
	noneLeaves := leaving.jobs == 0 && len(leaving.pids) == 0
	if g.Free == Unknown || noneLeaves {
		return g
	}
	// What a job that cannot be watched holds is at most what the others may not.
	freed := leaving.taken + leaving.estimate
	unexplained := g.Used - freed - staying.taken - staying.unseen
	freed = min(g.Used, freed+max(0, min(leaving.unseen, unexplained)))
	g.Used -= freed
	g.Free += freed
	g.Processes = lists.Filter(g.Processes, func(p Process) bool {
		mayBeUnseen := leaving.opaque && t.competes(p) && !staying.owns(p)
		return !leaving.owns(p) && !mayBeUnseen
	})
	// Running jobs have a little unlisted memory, which goes with them.
	g.Overhead *= int64(1 + leaving.jobs)
	return g
}

// Without returns the GPUs and the claims as they should be once the jobs with these
// IDs have left, and the jobs that they launched.
func (s Snapshot) Without(ids []string, claims []Claim) (Snapshot, []Claim) {
	claims, byID := indexClaims(claims)
	isNamed := func(c Claim) bool { return slices.Contains(ids, c.ID) }
	leaves := func(c Claim) bool { return isWithin(c, byID, isNamed) }
	staying := slices.DeleteFunc(slices.Clone(claims), leaves)
	gone, rest := newClaimTree(lists.Filter(claims, leaves), ""), newClaimTree(staying, "")

	later := s
	later.GPUs = make([]GPU, len(s.GPUs))
	for i, g := range s.GPUs {
		g, uuids := s.pooled(g)
		later.GPUs[i] = rest.release(g, gone.total(g, uuids), rest.total(g, uuids))
	}
	return later, staying
}

func (t claimTree) total(g GPU, uuids []string) (sum tally) {
	for _, c := range t.others {
		sum.add(t.tally(c, g, uuids))
	}
	return sum
}
