package cleanup

import (
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// A comparison sets a GPU's memory beside its level at the launch. Neighbours come
// and go, so both figures leave out what is known to be theirs.
type comparison struct {
	before, now placement.GPU
	// byTotal means that the lists cannot tell which processes were the job's.
	byTotal bool
	// unexplained is the memory in use now that is no neighbour's, and atLaunch is
	// how much of that there was without the job. lowest is less if some has been
	// seen to go since; what remained may already have been the job's.
	unexplained, atLaunch, lowest int64
	// doubtful are the entries that may have been the job's.
	doubtful []placement.Process
	// shared means that others have worked on the GPU.
	shared bool
}

func (c Check) compare(now placement.Snapshot, uuid string) comparison {
	before, _ := c.Before.Find(uuid)
	g, found := now.Find(uuid)
	if !found {
		g = before
		g.Fault = placement.Lost
	}
	before, g = holding.WithSiblings(c.Before, before), holding.WithSiblings(now, g)

	var result comparison
	switch {
	case !g.Listed || !before.Listed:
		result = compareTotals(before, g)
	case c.foreign(now):
		result = compareForeignLists(before, g)
	default:
		result = c.compareLists(before, g)
	}
	result.before, result.now = before, g
	residents := before.Held(func(p placement.Process) bool { return p.Resident })
	result.shared = result.shared || before.Used > before.Overhead+residents

	result.lowest = result.atLaunch
	during, sampled := c.During.Find(uuid)
	if sampled && g.Listed && before.Listed && during.Used != placement.Unknown {
		result.lowest = min(result.atLaunch, max(0, unlisted(holding.WithSiblings(c.During, during))))
	}
	return result
}

func compareTotals(before, now placement.GPU) comparison {
	return comparison{byTotal: true, unexplained: now.Used, atLaunch: before.Used}
}

// compareForeignLists matches the two lists with each other, since their PIDs
// cannot be looked up. A neighbour is excused no more than it had: under gVisor
// one PID stands for every process.
func compareForeignLists(before, now placement.GPU) comparison {
	result := comparison{byTotal: true, unexplained: now.Used, atLaunch: unlisted(before)}
	for _, p := range now.Processes {
		earlier, wasListed := entry(before, p.PID)
		switch {
		case wasListed:
			result.unexplained -= max(0, min(p.Bytes, earlier.Bytes))
		case !p.Resident:
			result.doubtful = append(result.doubtful, p)
		}
	}
	return result
}

func (c Check) compareLists(before, now placement.GPU) comparison {
	result := comparison{unexplained: now.Used, atLaunch: unlisted(before)}
	for _, p := range now.Processes {
		if c.isNeighbour(before, p.PID) {
			result.unexplained -= max(0, p.Bytes)
			result.shared = result.shared || !p.Resident
		} else {
			result.doubtful = append(result.doubtful, p)
		}
	}
	return result
}

// isNeighbour reports whether a listed PID is certainly not the job's. A dead one
// that nobody saw alive may be one of the job's short-lived processes. One that
// the job shared with an earlier or later process may stand for either.
func (c Check) isNeighbour(before placement.GPU, pid int) bool {
	if c.hadPID(pid) {
		return false
	}
	_, wasListed := entry(before, pid)
	return wasListed || slices.Contains(c.Neighbours, pid) || proc.Exists(pid)
}

func (c comparison) hasFigures() bool {
	return c.before.UUID != "" && c.before.Used != placement.Unknown && c.now.Used != placement.Unknown
}

func (c comparison) numa() bool { return c.before.NUMA || c.now.NUMA }

func (c comparison) tolerance() int64 {
	if c.byTotal {
		return holding.BaseTolerance
	}
	return holding.Tolerance(c.now)
}

func (c comparison) judge(v *Verdict) {
	g, name := c.now, "GPU "+c.now.Label()
	faultHidesMemory := g.Fault != "" && g.Used == placement.Unknown
	switch {
	case g.Fault == placement.Silent:
		v.add(Unverified, toDeadline, name+" "+string(g.Fault))
	case g.Fault == placement.Lost || faultHidesMemory:
		v.add(Unverified, noWait, name+" "+string(g.Fault))
	case g.Unified && g.Listed:
		v.add(Unverified, noWait, name+" lists nothing of the job, but its memory is the host's and cannot be compared")
	case g.Unified || !c.hasFigures():
		v.add(Unverified, noWait, name+" does not report its memory")
	default:
		c.judgeFigures(v, name)
	}
}

func (c comparison) judgeFigures(v *Verdict, name string) {
	rise := c.unexplained - c.lowest
	rose := rise > c.tolerance()
	// Memory that others gave up makes room for the job's to pass unnoticed.
	fell := c.unexplained < c.atLaunch-c.tolerance()
	mayHideJob := fell && c.unexplained > c.now.Overhead+c.tolerance()
	changed := rose || mayHideJob
	switch {
	// The kernel drops its pages only under pressure, so waiting would not help.
	case changed && c.numa() && len(c.doubtful) == 0:
		v.add(Unverified, noWait, fmt.Sprintf("%s has %s in use that no process is listed for; the operating system keeps pages there too", name, text.Bytes(c.unexplained)))
	case rose && c.shared:
		v.add(Unverified, briefly, fmt.Sprintf("%s has %s more in use than at launch that no live process is listed for; it has other users", name, text.Bytes(rise)))
	case rose:
		v.add(Unverified, toDeadline, fmt.Sprintf("%s has %s more in use than at launch that cannot be tied to any process", name, text.Bytes(rise)))
	// The tolerance is for the driver's own use, and excuses no entry.
	case len(c.doubtful) > 0:
		p := c.doubtful[0]
		v.add(Unverified, briefly, fmt.Sprintf("%s charges %s to process %d, which may have been the job's", name, amount(p.Bytes), p.PID))
	case mayHideJob:
		v.add(Unverified, briefly, fmt.Sprintf("%s has %s in use that no process is listed for; others freed memory meanwhile, so some may be the job's", name, text.Bytes(c.unexplained)))
	case c.byTotal:
		v.add(Freed, noWait, "judged by the total of "+name+" alone")
	}
}
