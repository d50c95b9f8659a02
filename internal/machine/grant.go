package machine

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
	"github.com/gpurun/gpurun/supervisor/process"
)

// JobVariable holds the job's ID in its environment. A reservation that is made
// under it comes out of that job's own.
const JobVariable = "GPURUN_JOB_ID"

// A Grant is the GPUs that a job was given. With none, the job runs on the CPU.
type Grant struct {
	ID string
	placement.Choice
	// Before is the machine without the job.
	Before placement.Snapshot
	// Among are the GPUs that were considered.
	Among Candidates
	// Claimed means that other launchers know of the job.
	Claimed bool
	// WithRanks means that the other tasks of the caller's Slurm step use the GPUs too.
	WithRanks bool
	// HaveFailed means that one of the GPUs is marked as failing, or lately was.
	HaveFailed bool
	Warnings   []Warning
	// Limits are for the caller to keep the job within.
	Limits Limits
}

// A Naming is how CUDA_VISIBLE_DEVICES names the GPUs.
type Naming string

// The namings.
const (
	// Auto gives indices unless one could name another card, because vLLM and
	// DeepSpeed have crashed on UUIDs.
	Auto    Naming = "auto"
	ByIndex Naming = "index"
	ByUUID  Naming = "uuid"
)

// CUDAVariables returns the NAME=value entries that keep CUDA to the GPUs.
func (g Grant) CUDAVariables(naming Naming) []string {
	uuids := naming == ByUUID
	if naming == Auto {
		uuids = g.Among.byUUID || !g.Before.IndicesSafe()
	}
	return []string{visibleVariable + "=" + placement.Export(g.GPUs, uuids), orderVariable + "=" + busOrder}
}

// Environ returns an environment with the CUDA variables and the job's own set.
func (g Grant) Environ(inherited []string, naming Naming) []string {
	added := append(g.CUDAVariables(naming),
		JobVariable+"="+g.ID,
		"GPURUN_JOB_GPU_COUNT="+strconv.Itoa(len(g.GPUs)),
		"GPURUN_JOB_GPU_UUIDS="+strings.Join(placement.UUIDs(g.GPUs), ","),
	)
	replaced := func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(added, func(ours string) bool { return strings.HasPrefix(ours, name+"=") })
	}
	return append(slices.DeleteFunc(slices.Clone(inherited), replaced), added...)
}

// Check begins the check for Machine.Verify. Add what is known of the job's processes.
func (g Grant) Check() cleanup.Check {
	return cleanup.Check{Job: g.ID, Before: g.Before, Given: placement.UUIDs(g.GPUs), GPUs: placement.UUIDs(g.GPUs)}
}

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

func ids(processes []supervisor.Process) []process.ID {
	return lists.Map(processes, func(p supervisor.Process) process.ID { return p.ID })
}
