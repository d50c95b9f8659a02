package cleanup

import (
	"slices"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// The driver's own use varies by baseTolerance, and grows with each context.
const (
	baseTolerance    = 64 * text.MiB
	contextTolerance = 12 * text.MiB
)

func tolerance(g placement.GPU) int64 {
	return baseTolerance + contextTolerance*int64(len(g.Processes))
}

// Ownerless returns the memory of g that no live process is listed for, or 0 if
// that is no more than an idle card has, or cannot be told. Where the operating
// system uses that memory too, only what is charged to the dead counts.
func Ownerless(s placement.Snapshot, g placement.GPU) int64 {
	if !g.Listed || g.Used == placement.Unknown {
		return 0
	}
	g = withSiblings(s, g)
	alive := func(p placement.Process) bool { return s.ForeignPIDs || !gone(p.PID) }
	dead := g.Held(func(p placement.Process) bool { return !alive(p) })
	unsized := slices.ContainsFunc(g.Processes, func(p placement.Process) bool { return p.Bytes == placement.Unknown && alive(p) })
	if g.Unified || g.NUMA || unsized {
		return dead
	}
	ownerless := g.Used - g.Held(alive)
	if ownerless > g.Overhead+tolerance(g) {
		return ownerless
	}
	return dead
}

// Unattributed returns by how much a GPU's memory has risen between two snapshots
// that the driver charges neither to a process that can be looked up here nor to one
// that counted accepts, such as a job's dead. It is 0 for a rise within the driver's
// own use. A limit on a job's memory cannot see this part.
func Unattributed(before, now placement.Snapshot, uuid string, counted func(placement.Process) bool) int64 {
	check := Check{Before: before}
	g, _ := now.Find(uuid)
	for _, p := range g.Processes {
		if counted(p) {
			check.Neighbours = append(check.Neighbours, p.PID)
		}
	}
	c := check.compare(now, uuid)
	if !c.hasFigures() {
		return 0
	}
	rise := c.unexplained - c.atLaunch
	if c.now.Unified || c.numa() {
		rise = c.now.Held(func(p placement.Process) bool { return slices.Contains(c.doubtful, p) })
	}
	if rise <= c.tolerance() {
		return 0
	}
	return rise
}

// withSiblings returns g with all the processes that use its memory. The compute
// instances of a MIG GPU instance share theirs, but each lists only its own.
func withSiblings(s placement.Snapshot, g placement.GPU) placement.GPU {
	if g.MIG == nil {
		return g
	}
	g.Processes = slices.Clone(g.Processes)
	for _, other := range s.GPUs {
		if !g.SharesMemory(other) {
			continue
		}
		for _, p := range other.Processes {
			if _, has := entry(g, p.PID); !has {
				g.Processes = append(g.Processes, p)
			}
		}
	}
	return g
}

// entry finds a PID in the list of g.
func entry(g placement.GPU, pid int) (placement.Process, bool) {
	i := slices.IndexFunc(g.Processes, func(p placement.Process) bool { return p.PID == pid })
	if i < 0 {
		return placement.Process{}, false
	}
	return g.Processes[i], true
}

// unlisted is the memory in use that no entry accounts for.
func unlisted(g placement.GPU) int64 {
	return g.Used - g.Held(func(placement.Process) bool { return true })
}

// gone is false for a process that hidepid conceals.
func gone(pid int) bool {
	s, err := proc.ReadStat(pid)
	if err != nil {
		return !proc.Exists(pid)
	}
	return s.Dead()
}
