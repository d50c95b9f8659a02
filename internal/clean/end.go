package clean

import (
	"context"
	"slices"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// A Result is what came of ending some holders.
type Result struct {
	// Ended counts the processes that died, descendants included.
	Ended int
	// GPUs are those on which memory was to come back.
	GPUs    []placement.GPU
	Verdict cleanup.Verdict
}

// End ends holders with their descendants, and verifies. Cancelling ctx cuts the
// waits short.
func (s Survey) End(ctx context.Context, chosen []cleanup.Holder) Result {
	targets := idsOf(chosen)
	ending := cleanup.Ending{
		Find: func() []cleanup.ProcessID { return targets },
		Spare: func(id cleanup.ProcessID) bool {
			uid, _ := proc.Owner(id.PID)
			return !s.coversUser(uid)
		},
		Grace:   s.options.Grace,
		Timeout: s.options.Timeout,
	}
	signalled, survivors := ending.Run(ctx)

	expected, gpus := without(s.snapshot, chosen, signalled)
	check := cleanup.Check{Before: expected, GPUs: placement.UUIDs(gpus), Processes: idsOf(signalled), Survivors: survivors}
	verdict := s.machine.Verify(ctx, check, s.options.Timeout)
	// Reading the ledger removes the records that have served as proof.
	_, _ = s.machine.Leftovers()
	return Result{Ended: len(signalled) - len(survivors), GPUs: gpus, Verdict: verdict}
}

func idsOf(holders []cleanup.Holder) (ids []cleanup.ProcessID) {
	for _, h := range holders {
		ids = append(ids, h.ID)
	}
	return ids
}

// without returns how the machine should look once the signalled processes have
// gone, and the GPUs on which that makes a difference.
func without(before placement.Snapshot, chosen, signalled []cleanup.Holder) (expected placement.Snapshot, changed []placement.GPU) {
	ended := func(p placement.Process) bool {
		return !before.ForeignPIDs && slices.ContainsFunc(signalled, func(h cleanup.Holder) bool { return h.ID.PID == p.PID })
	}
	mayBeDead := func(p placement.Process) bool { return before.ForeignPIDs || !proc.Exists(p.PID) }

	expected.ForeignPIDs = before.ForeignPIDs
	for _, g := range before.GPUs {
		pinned := pins(chosen, g)
		if pinned || slices.ContainsFunc(g.Processes, ended) {
			changed = append(changed, g)
		}
		if g.Used != placement.Unknown {
			g.Used -= g.Held(ended)
		}
		g.Processes = slices.DeleteFunc(slices.Clone(g.Processes), ended)
		// A holder of unknown size is expected to release all that has no owner.
		if pinned {
			g.Processes = slices.DeleteFunc(g.Processes, mayBeDead)
			owned := g.Held(func(placement.Process) bool { return true })
			g.Used = min(g.Used, g.Overhead+owned)
		}
		expected.GPUs = append(expected.GPUs, g)
	}
	return expected, changed
}

// pins reports whether one of the holders has an unknown amount of g's memory.
func pins(holders []cleanup.Holder, g placement.GPU) bool {
	for _, h := range holders {
		for _, use := range h.Uses {
			if use.GPU.UUID == g.UUID && use.Bytes == placement.Unknown {
				return true
			}
		}
	}
	return false
}
