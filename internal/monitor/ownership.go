package monitor

import (
	"slices"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// A listing is a process that the driver lists, and whether it is the job's.
type listing struct {
	id  process.ID
	own bool
}

// attribute sorts the listed processes into the job's and its neighbours', by
// ancestry. One that stays listed keeps its side, even after it has died.
func (m *Monitor) attribute(s placement.Snapshot) map[int]listing {
	listed := map[int]listing{}
	for _, g := range s.GPUs {
		for _, p := range g.Processes {
			l, known := m.listed[p.PID]
			if !known && !s.ForeignPIDs {
				l, known = m.identify(p.PID)
			}
			if known {
				listed[p.PID] = l
			}
		}
	}
	return listed
}

func (m *Monitor) identify(pid int) (l listing, known bool) {
	var id process.ID
	nextAncestor := 0
	for p := range proc.Lineage(pid) {
		if p.PID == pid {
			id = p.ID
		}
		if p.ID == m.Job.Keeper() || slices.Contains(m.members, p.ID) {
			return listing{id, true}, true
		}
		nextAncestor = p.Parent
	}
	if id.PID == 0 && !proc.Exists(pid) {
		wasMember := slices.ContainsFunc(m.members, func(member process.ID) bool { return member.PID == pid })
		return listing{process.ID{PID: pid}, true}, wasMember
	}
	// A parent that died during the walk has cut it short. The next sample will tell.
	cutShort := nextAncestor != 0 && !proc.Exists(nextAncestor)
	return listing{id: id}, !cutShort
}

func (m *Monitor) owns(p placement.Process) bool { return m.listed[p.PID].own }
