package cleanup

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// addDoubts adds to a verdict what may be the job's though it is not proven.
// Waiting resolves none of it, so it is asked once, of the last verdict.
func (c Check) addDoubts(v Verdict) Verdict {
	if c.Outrun && v.Outcome != Held {
		v.Outcome = Unverified
		v.Reasons = slices.Insert(v.Reasons, 0, "processes of the job were still coming and going at the timeout, so some may be left")
	}
	if v.Outcome != Freed {
		return v
	}
	if len(c.Unproven) > 0 {
		v.add(Unverified, noWait, "left alone for lack of proof that they are the job's: "+listProcesses(c.Unproven))
		return v
	}
	if v.After.ForeignPIDs {
		return v
	}
	if orphans := c.possibleOrphans(v.After); len(orphans) > 0 {
		h := orphans[0]
		v.add(Unverified, noWait, fmt.Sprintf("without the keeper's record, the %s charged to process %d may be the job's", text.Bytes(h.Bytes()), h.ID.PID))
		return v
	}
	outsiders := c.outsiders(v.After)
	for _, h := range outsiders {
		v.Reasons = append(v.Reasons, fmt.Sprintf("process %d, outside the job, took %s meanwhile", h.ID.PID, text.Bytes(h.Bytes())))
	}
	if c.Delegated && len(outsiders) > 0 {
		v.Outcome = Unverified
	}
	return v
}

// possibleOrphans lists the holders that only a lost keeper may have known. On
// the job's GPUs that is any newcomer, since the PID may be in use again. On the
// others it is the dead.
func (c Check) possibleOrphans(now placement.Snapshot) []holding.Holder {
	if !c.KeeperLost {
		return nil
	}
	anywhere := holding.Listed(c.newcomers(now, placement.UUIDs(now.GPUs)))
	dead := slices.DeleteFunc(anywhere, func(h holding.Holder) bool { return h.State != holding.Dead })
	return append(holding.Listed(c.newcomers(now, c.GPUs)), dead...)
}

// outsiders lists the processes that came to the job's GPUs from outside it and
// may do its work: any at all if it called on a daemon, and else the user's own.
func (c Check) outsiders(now placement.Snapshot) []holding.Holder {
	newcomers := c.newcomers(now, c.Given)
	holders := holding.Listed(newcomers)
	if !c.Delegated {
		holders = slices.DeleteFunc(holders, func(h holding.Holder) bool { return h.User != os.Geteuid() || !h.ID.Alive() })
	}
	if len(holders) == 0 || c.Claimed == nil {
		return holders
	}
	claimed := c.Claimed(newcomers)
	return slices.DeleteFunc(holders, func(h holding.Holder) bool { return slices.Contains(claimed, h.ID.PID) })
}

// newcomers returns some GPUs, with only the processes that came after the launch.
func (c Check) newcomers(now placement.Snapshot, uuids []string) (s placement.Snapshot) {
	for _, uuid := range uuids {
		g, _ := now.Find(uuid)
		wasThere := func(p placement.Process) bool { return p.Resident || c.listedBefore(g, p) }
		g.Processes = slices.DeleteFunc(slices.Clone(g.Processes), wasThere)
		s.GPUs = append(s.GPUs, g)
	}
	return s
}

func listProcesses(ids []process.ID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = strconv.Itoa(id.PID)
		if s, found := id.Stat(); found {
			names[i] = fmt.Sprintf("%s (%d)", s.Name, id.PID)
		}
	}
	return text.List(names, 5)
}
