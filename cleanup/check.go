// Package cleanup verifies that a job's GPU memory came back. It takes snapshots as
// values and looks processes up in /proc, and signals nothing.
package cleanup

import (
	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// DevicePath is part of the path of every NVIDIA device file.
const DevicePath = holding.DevicePath

// A Check describes a job that has ended.
type Check struct {
	// Job is its ID, if it has one.
	Job string
	// Before is the machine without the job.
	Before placement.Snapshot
	// GPUs are the UUIDs that the job was given or was seen on. Their memory is
	// compared; the rest are only searched for the job's processes.
	GPUs []string
	// Processes were the job's. One that is known to be gone needs no start time.
	Processes []process.ID
	// Survivors are those of them that would not die.
	Survivors []process.ID
	// Neighbours are PIDs that the driver listed meanwhile, and not the job's.
	Neighbours []int

	// During, if set, is the last snapshot taken while the job ran. Memory without
	// an owner that had gone by then cannot hide the job's.
	During placement.Snapshot

	// The rest is optional too. It tells of what may be the job's without proof, which
	// can make a verdict Unverified and never Held.

	// Given are those of GPUs that the job was given. The verdict mentions the
	// user's other processes that came to them meanwhile.
	Given []string
	// Outrun means that the job still forked faster than it was killed.
	Outrun bool
	// KeeperLost means that Processes may lack some orphans of the job.
	KeeperLost bool
	// Unproven are processes left alive for lack of proof that they are the job's.
	Unproven []process.ID
	// Delegated means that the command hands work to a daemon, so that anyone's
	// process that came to Given may be doing it.
	Delegated bool
	// Claimed, if set, returns the PIDs in a snapshot that belong to other jobs.
	Claimed func(placement.Snapshot) []int
}
