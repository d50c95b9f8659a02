package queue

import (
	"slices"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/placement"
)

// avoided returns the GPUs that a waiter passes over if it can. Marks are not in its record,
// so that one which comes or lapses holds for a whole queue at once.
func (v View) avoided(e ledger.Entry) []string {
	return slices.Concat(e.Want.Avoid, v.Health.PassedOver(e.User, v.Now))
}

// usable leaves failing GPUs out of "all", which could otherwise never do without them.
// In a Slurm job it means the allocation, which the job counts on.
func (v View) usable(r Request, gpus []placement.GPU) []placement.GPU {
	if r.Want.Count != All || r.Slurm != "" {
		return gpus
	}
	avoided := v.avoided(ledger.Entry{Record: r.Record, User: r.User})
	others := lists.Filter(gpus, func(g placement.GPU) bool { return !slices.Contains(avoided, g.UUID) })
	if len(others) < len(gpus) && r.couldFit(others, v.Snapshot) {
		return others
	}
	return gpus
}
