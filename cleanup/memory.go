package cleanup

import (
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/placement"
)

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

// entry finds a PID in the list of g.
func entry(g placement.GPU, pid int) (placement.Process, bool) {
	return lists.Find(g.Processes, func(p placement.Process) bool { return p.PID == pid })
}

// unlisted is the memory in use that no entry accounts for.
func unlisted(g placement.GPU) int64 {
	return g.Used - g.Held(func(placement.Process) bool { return true })
}
