package monitor

import (
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// CanMeasure reports whether a job's own memory on these GPUs can be read, as far
// as a snapshot from before its start can tell.
func CanMeasure(s placement.Snapshot, gpus []placement.GPU) bool {
	unlisted := slices.ContainsFunc(gpus, func(g placement.GPU) bool { return !g.Listed })
	return proc.Usable() && !s.ForeignPIDs && !s.Unsized && !unlisted
}

func (m *Monitor) hasLimit() bool { return m.MaxMemory != placement.Size{} }

// warnNoLimit says, once, that the job's limit will not hold.
func (m *Monitor) warnNoLimit() {
	const cause = " cannot be enforced: the driver does not say how much the job holds"
	if m.hasLimit() && !m.warnedNoLimit {
		m.Log.Warn("max-memory", "--max-memory"+cause)
	}
	if m.endsOverrun() && !m.warnedNoLimit {
		m.Log.Warn("policy", m.Grant.Limits.OverrunRule+cause)
	}
	m.warnedNoLimit = true
}

func (m *Monitor) enforceLimit(s placement.Snapshot) {
	if !m.hasLimit() || m.overLimit {
		return
	}
	for _, uuid := range m.watcher.touched {
		g, _ := s.Find(uuid)
		own, limit := ownBytes(s, g, m.owns), m.MaxMemory.On(g)
		// Memory that nobody is listed for may be an outsider's, so it ends nothing.
		mayBeOver := own <= limit && own+cleanup.Unattributed(m.Grant.Before, s, uuid, m.owns) > limit
		if own == placement.Unknown || mayBeOver {
			m.warnNoLimit()
		}
		if own > limit && limit > 0 {
			m.overLimit = true
			m.Job.Terminate()
			line := fmt.Sprintf("ending the job: it holds %s on GPU %s, more than --max-memory %s", text.Bytes(own), g.Label(), m.MaxMemory)
			m.Log.Warn("max-memory", line, ui.Field("uuid", uuid), ui.Field("used_bytes", own), ui.Field("limit_bytes", limit))
			return
		}
	}
}
