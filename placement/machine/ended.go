package machine

import (
	"slices"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/supervisor"
	"github.com/gpurun/gpurun/supervisor/process"
)

// CheckAfter is Check for a job that package supervisor ran. It fills in all that
// the result tells of the job's processes. top is [supervisor.Job.PID].
func (g Grant) CheckAfter(top int, r supervisor.Result) cleanup.Check {
	c := g.Check()
	c.Survivors, c.Unproven = ids(r.Survivors), ids(r.Doubtful)
	c.Outrun, c.KeeperLost = r.Outrun, r.KeeperLost
	c.Processes = ids(slices.Concat(r.Leftovers, r.Kept, r.Survivors))
	// These are known to be gone, so they need no start time.
	for _, pid := range append([]int{top}, r.Reaped...) {
		c.Processes = append(c.Processes, process.ID{PID: pid})
	}
	return c
}

func ids(processes []supervisor.Process) (list []process.ID) {
	for _, p := range processes {
		list = append(list, p.ID)
	}
	return list
}
