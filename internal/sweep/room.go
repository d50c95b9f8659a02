package sweep

import (
	"slices"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
)

const (
	// Between fewestAhead and mostAhead runs wait in the queue: enough to take the place of
	// those that run, should they all end at once.
	fewestAhead, mostAhead = 8, 16
	// mostAtOnce holds without --max-running. A tiny size would otherwise start them all.
	mostAtOnce = 256
)

// Why runs have not been queued, as `gpurun status` says it.
const (
	forTurn     = "earlier runs to start"
	forEnd      = "other runs to end"
	forRelease  = "held"
	forOthers   = "follows other jobs"
	forRecovery = "a fault to pass"
)

// room returns how many more runs to queue beside a sweep's live ones, and what the rest wait for.
// The parked among them would not take a free GPU.
func room(spec job.Spec, live []history.Run, parked, cores int) (more int, waitFor string) {
	if spec.Held {
		return 0, forRelease
	}
	running := len(lists.Filter(live, func(run history.Run) bool { return run.State() == job.Running }))
	limit := mostAtOnce
	// No queue holds back runs that have no GPU.
	if spec.Count == 0 || slices.ContainsFunc(live, runsWithoutGPU) {
		limit = cores
	}
	// A parked run gives up its place, and waits for another once it is released.
	if spec.MaxRunning > 0 {
		limit = spec.MaxRunning + min(parked, mostAtOnce)
	}
	belowLimit := limit - len(live)
	inQueue := min(max(running+2, fewestAhead), mostAhead) - (len(live) - running - parked)
	if belowLimit < inQueue {
		return max(0, belowLimit), forEnd
	}
	return max(0, inQueue), forTurn
}

func runsWithoutGPU(run history.Run) bool { return run.State() == job.Running && len(run.GPUs) == 0 }
