package cli

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// explainRefusal adds what the caller can do, and whose memory is in the way.
func (r *run) explainRefusal(a attempt, refusal *placement.Refusal, err error) error {
	sayRatings(a.Choice)
	f := failure{error: fmt.Errorf("%w%s", err, a.target.suffix()), status: exitNoRoom}
	if refusal.Never {
		f.status, f.hint = exitError, "'gpurun status' shows the GPUs"
		// A card that never answered has no UUID, so placement has not heard of it.
		for _, g := range a.target.faulty() {
			if g.UUID == "" {
				f.details = append(f.details, fmt.Sprintf("GPU %s %s", g.Label(), g.Fault))
			}
		}
		return f
	}
	var steps []string
	if f.details, steps = inTheWay(a, true); !r.wait {
		steps = append(steps, "add --wait")
	}
	f.hint = strings.Join(steps, ", or ")
	return f
}

// inTheWay names the caller's own processes on the GPUs that it asked for:
// those that nothing supervises, and with jobs also those of its other jobs.
func inTheWay(a attempt, jobs bool) (lines, steps []string) {
	const most = 3
	asked := a.snapshot
	asked.GPUs = a.target.gpus
	claims := a.State.Claims(a.snapshot)
	var pids []string
	reclaimable, more := false, 0
	for _, h := range cleanup.Holders(asked, status.Leftovers(a.State)) {
		if h.User != os.Geteuid() || h.Resident || h.Bytes() == 0 && len(h.Uses) == 0 {
			continue
		}
		at := slices.IndexFunc(claims, func(c placement.Claim) bool { return slices.Contains(c.PIDs, h.ID.PID) })
		if at >= 0 && (!jobs || claims[at].ID == a.applicant.Request.Within) {
			continue
		}
		if reclaimable = reclaimable || status.Reclaimable(h); len(lines) == most {
			more++
			continue
		}
		about := text.Cut(status.CommandLine(h.Command), 40) + ", " + string(h.State)
		if at >= 0 {
			about += ", job " + claims[at].ID
		} else {
			pids = append(pids, strconv.Itoa(h.ID.PID))
		}
		size := "memory"
		if h.Bytes() > 0 {
			size = text.Bytes(h.Bytes())
		}
		lines = append(lines, fmt.Sprintf("%s is held by your own process %d (%s)", size, h.ID.PID, about))
	}
	if more > 0 {
		lines = append(lines, fmt.Sprintf("and by %d more; see 'gpurun status'", more))
	}
	switch {
	case reclaimable:
		steps = append(steps, "run 'gpurun clean'")
	case len(pids) > 0:
		steps = append(steps, "end what you do not need with 'gpurun clean "+strings.Join(pids, " ")+"'")
	}
	return lines, steps
}

// abandonedLine names what the caller's earlier jobs left when their supervisors
// were killed.
func abandonedLine(state ledger.State) (string, bool) {
	var names []string
	for _, e := range state.Abandoned {
		for _, p := range e.Remains {
			if e.User == os.Geteuid() {
				names = append(names, fmt.Sprintf("%d (%s)", p.PID, p.Name))
			}
		}
	}
	return fmt.Sprintf("an earlier job of yours left %s behind: %s", text.Count(len(names), "process", "processes"), text.List(names, 3)), len(names) > 0
}
