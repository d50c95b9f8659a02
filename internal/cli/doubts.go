package cli

import (
	"fmt"
	"os"
	"slices"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// qualify adds to a good verdict what may be the job's though it is not proven.
func (r *run) qualify(v *cleanup.Verdict, result supervisor.Result, touched []string) {
	if result.Outrun && v.Outcome != cleanup.Held {
		v.Outcome = cleanup.Unverified
		v.Reasons = slices.Insert(v.Reasons, 0, "processes of the job were still coming and going at the timeout, so some may be left")
	}
	if v.Outcome != cleanup.Freed {
		return
	}
	doubt := func(reason string) { v.Outcome, v.Reasons = cleanup.Unverified, []string{reason} }
	arrivals := r.arrivals(v.After, placement.UUIDs(r.choice.GPUs))
	var unrecorded []cleanup.Holder
	if result.KeeperLost {
		unrecorded = r.unrecorded(v.After, touched)
	}
	switch {
	case len(result.Doubtful) > 0:
		doubt("left alone for lack of proof that they are the job's: " + listProcesses(result.Doubtful))
	case v.After.ForeignPIDs:
	case len(unrecorded) > 0:
		h := unrecorded[0]
		doubt(fmt.Sprintf("without the keeper's record, the %s charged to process %d may be the job's", text.Bytes(h.Bytes()), h.ID.PID))
	default:
		r.mentionNewcomers(v, arrivals, cleanup.Listed(arrivals))
	}
}

// unrecorded lists the holders that may be orphans known only to the keeper. On the
// job's GPUs that is any newcomer, since the PID may be in use again. On the others
// it is the dead.
func (r *run) unrecorded(now placement.Snapshot, touched []string) []cleanup.Holder {
	anywhere := cleanup.Listed(r.arrivals(now, placement.UUIDs(now.GPUs)))
	dead := slices.DeleteFunc(anywhere, func(h cleanup.Holder) bool { return h.State != cleanup.Dead })
	return append(cleanup.Listed(r.arrivals(now, touched)), dead...)
}

// arrivals is some GPUs, with only the processes that came after the job's launch.
func (r *run) arrivals(now placement.Snapshot, uuids []string) (s placement.Snapshot) {
	for _, uuid := range uuids {
		before, _ := r.before.Find(uuid)
		g, _ := now.Find(uuid)
		g.Processes = slices.DeleteFunc(slices.Clone(g.Processes), func(p placement.Process) bool {
			return p.Resident || slices.ContainsFunc(before.Processes, func(q placement.Process) bool { return q.PID == p.PID })
		})
		s.GPUs = append(s.GPUs, g)
	}
	return s
}

// mentionNewcomers adds to the verdict the processes that came to the job's GPUs
// from outside it and may be its work: those of a daemon that it called on.
func (r *run) mentionNewcomers(v *cleanup.Verdict, arrivals placement.Snapshot, holders []cleanup.Holder) {
	_, _, delegates := delegation(r.command)
	holders = slices.DeleteFunc(holders, func(h cleanup.Holder) bool { return !delegates && h.User != os.Geteuid() })
	if len(holders) > 0 {
		state, _ := r.ledger.Read()
		for _, c := range state.Claims(arrivals) {
			holders = slices.DeleteFunc(holders, func(h cleanup.Holder) bool { return slices.Contains(c.PIDs, h.ID.PID) })
		}
	}
	for _, h := range holders {
		if delegates || h.ID.Alive() {
			v.Reasons = append(v.Reasons, fmt.Sprintf("process %d, outside the job, took %s meanwhile", h.ID.PID, text.Bytes(h.Bytes())))
		}
	}
	if delegates && len(holders) > 0 {
		v.Outcome = cleanup.Unverified
	}
}
