package holding

import (
	"slices"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// The driver's own use varies by BaseTolerance, and grows with each context.
const (
	BaseTolerance    = 64 * text.MiB
	contextTolerance = 12 * text.MiB
)

// Tolerance is how much of the memory in use on g may be the driver's own.
func Tolerance(g placement.GPU) int64 {
	return BaseTolerance + contextTolerance*int64(len(g.Processes))
}

// Ownerless returns the memory of g that no live process is listed for, or 0 if
// that is no more than an idle card has, or cannot be told. Where the operating
// system uses that memory too, only what is charged to the dead counts.
func Ownerless(s placement.Snapshot, g placement.GPU) int64 {
	if !g.Listed || g.Used == placement.Unknown {
		return 0
	}
	g = WithSiblings(s, g)
	alive := func(p placement.Process) bool { return s.ForeignPIDs || !gone(p.PID) }
	dead := g.Held(func(p placement.Process) bool { return !alive(p) })
	unsized := slices.ContainsFunc(g.Processes, func(p placement.Process) bool { return p.Bytes == placement.Unknown && alive(p) })
	if g.Unified || g.NUMA || unsized {
		return dead
	}
	ownerless := g.Used - g.Held(alive)
	if ownerless > g.Overhead+Tolerance(g) {
		return ownerless
	}
	return dead
}

// WithSiblings returns g with all the processes that use its memory. The compute
// instances of a MIG GPU instance share theirs, but each lists only its own.
func WithSiblings(s placement.Snapshot, g placement.GPU) placement.GPU {
	if g.MIG == nil {
		return g
	}
	g.Processes = slices.Clone(g.Processes)
	for _, other := range s.GPUs {
		if !g.SharesMemory(other) {
			continue
		}
		for _, p := range other.Processes {
			if !slices.ContainsFunc(g.Processes, func(listed placement.Process) bool { return listed.PID == p.PID }) {
				g.Processes = append(g.Processes, p)
			}
		}
	}
	return g
}

// gone is false for a process that hidepid conceals.
func gone(pid int) bool {
	s, err := proc.ReadStat(pid)
	if err != nil {
		return !proc.Exists(pid)
	}
	return s.Dead()
}
