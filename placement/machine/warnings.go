package machine

import (
	"fmt"
	"os"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// warnings lists what was wrong with the machine at an attempt that succeeded.
func (m *Machine) warnings(a ledger.Attempt, c Candidates) (list []Warning) {
	if a.Unusable != nil {
		list = append(list, Warning{Kind: "state", Text: fmt.Sprintf("%v; going ahead without a reservation", a.Unusable)})
	}
	if n := a.State.Skipped; n > 0 {
		text := fmt.Sprintf("%s has live records that this release cannot read (%d); their jobs are not counted", m.ledger.Path, n)
		list = append(list, Warning{Kind: "state", Text: text})
	}
	for _, g := range keep(c.GPUs, isBroken) {
		list = append(list, Warning{Kind: "gpu", Text: fmt.Sprintf("skipping GPU %s, which %s", g.Label(), g.Fault)})
	}
	if c.Ambiguous {
		text := fmt.Sprintf("taking %s in nvidia-smi's order, which may not be CUDA's here; set %s=%s to confirm it", c.Limit, orderVariable, busOrder)
		list = append(list, Warning{Kind: "order", Text: text})
	}
	if names := ownLeftovers(a.State); len(names) > 0 {
		line := fmt.Sprintf("an earlier job of yours left %s behind: %s", text.Count(len(names), "process", "processes"), text.List(names, 3))
		list = append(list, Warning{Kind: "leftovers", Text: line, Hint: "run 'gpurun clean'"})
	}
	return append(list, loginWarnings()...)
}

// isBroken leaves out the faults that an administrator has chosen.
func isBroken(g placement.GPU) bool {
	return g.Fault != "" && g.Fault != placement.Forbidden && g.Fault != placement.NoCompute
}

// ownLeftovers names what the caller's jobs left when their supervisors were killed.
func ownLeftovers(state ledger.State) (names []string) {
	for _, job := range state.Abandoned {
		if job.User != os.Geteuid() {
			continue
		}
		for _, p := range job.Remains {
			names = append(names, fmt.Sprintf("%d (%s)", p.PID, p.Name))
		}
	}
	return names
}
