package clean

import (
	"context"
	"slices"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/lists"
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
	// ContainerErr names the containers that are not known to have stopped.
	ContainerErr error
}

// End ends holders with their descendants, and verifies. Cancelling ctx cuts the
// waits short.
func (s Survey) End(ctx context.Context, chosen []holding.Holder) Result {
	// These come first, since the others may be serving them.
	contained, containerErr := s.stopContainers(ctx, chosen)
	targets := idsOf(slices.DeleteFunc(slices.Clone(chosen), s.inContainer))
	ending := holding.Ending{
		Find: func() []proc.ID { return targets },
		Spare: func(id proc.ID) bool {
			uid, _ := proc.Owner(id.PID)
			return !s.coversUser(uid)
		},
		Grace:   s.options.Grace,
		Timeout: s.options.Timeout,
	}
	signalled, survivors := ending.Run(ctx)
	signalled = append(signalled, contained...)
	survivors = append(survivors, idsOf(holding.Describe(idsOf(contained)))...)

	expected, gpus := without(s.snapshot, chosen, signalled)
	check := cleanup.Check{Before: expected, GPUs: placement.UUIDs(gpus), Processes: idsOf(signalled), Survivors: survivors}
	verdict := s.machine.Verify(ctx, check, s.options.Timeout)
	// Reading the ledger removes the records that have served as proof.
	_, _ = s.machine.Leftovers()
	return Result{Ended: len(signalled) - len(survivors), GPUs: gpus, Verdict: verdict, ContainerErr: containerErr}
}

func idsOf(holders []holding.Holder) []proc.ID {
	return lists.Map(holders, func(h holding.Holder) proc.ID { return h.ID })
}

// without returns how the machine should look once the signalled processes have
// gone, and the GPUs on which that makes a difference.
func without(before placement.Snapshot, chosen, signalled []holding.Holder) (expected placement.Snapshot, changed []placement.GPU) {
	ended := func(p placement.Process) bool {
		return !before.ForeignPIDs && slices.ContainsFunc(signalled, func(h holding.Holder) bool { return h.ID.PID == p.PID })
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
func pins(holders []holding.Holder, g placement.GPU) bool {
	for _, h := range holders {
		for _, use := range h.Uses {
			if use.GPU.UUID == g.UUID && use.Bytes == placement.Unknown {
				return true
			}
		}
	}
	return false
}
