package machine

import (
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// warnings lists what was wrong with the machine when a lease was granted.
func (m *Machine) warnings(v queue.View, c Candidates) (list []Warning) {
	if v.Unusable != nil {
		list = append(list, Warning{Kind: "state", Text: fmt.Sprintf("%v; going ahead without a reservation", v.Unusable)})
	}
	if n := v.Skipped; n > 0 {
		text := fmt.Sprintf("%s has live records that this release cannot read (%d); their jobs are not counted", m.ledger.Path, n)
		list = append(list, Warning{Kind: "state", Text: text})
	}
	for _, g := range lists.Filter(c.GPUs, placement.GPU.Broken) {
		list = append(list, Warning{Kind: "gpu", Text: fmt.Sprintf("skipping GPU %s, which %s", g.Label(), g.Fault)})
	}
	if c.Ambiguous {
		text := fmt.Sprintf("taking %s in nvidia-smi's order, which may not be CUDA's here; set %s=%s to confirm it", c.Limit, orderVariable, busOrder)
		list = append(list, Warning{Kind: "order", Text: text})
	}
	return slices.Concat(list, LeftoverWarnings(v.State), loginWarnings())
}

// LeftoverWarnings names what the caller's jobs left when their supervisors were killed.
func LeftoverWarnings(state ledger.State) []Warning {
	var names []string
	for _, job := range ledger.Own(state.Abandoned) {
		for _, p := range job.Left() {
			names = append(names, fmt.Sprintf("%d (%s)", p.PID, p.Name))
		}
	}
	if len(names) == 0 {
		return nil
	}
	line := fmt.Sprintf("an earlier job of yours left %s behind: %s", text.Count(len(names), "process", "processes"), text.List(names, 3))
	return []Warning{{Kind: "leftovers", Text: line, Hint: "run 'gpurun clean'"}}
}
