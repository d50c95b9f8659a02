package monitor

import (
	"slices"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/placement"
)

// Company is what others on its GPUs did to a job.
type Company struct {
	// Shared means that it did not have them to itself.
	Shared bool
	// Starved means that it kept within what it was promised, and that at its end others
	// had left it less.
	Starved bool
}

// Company is for a job that failed: after Stop, with its verdict.
func (m *Monitor) Company(v cleanup.Verdict) (c Company) {
	claims, _ := m.Machine.Claims(v.After)
	for _, t := range m.watcher.gpus {
		// Until the job's memory is back, its own would pass for a stranger's.
		after, _ := v.After.Find(t.launch.UUID)
		staysInUse := v.Outcome == cleanup.Freed && isInUse(after)
		isNeighbour := func(other placement.Claim) bool {
			isHere := func(s placement.Share) bool { return s.UUID == t.launch.UUID }
			return other.ID != m.Grant.ID && slices.ContainsFunc(other.Shares, isHere)
		}
		c.Shared = c.Shared || t.hadStranger || isInUse(t.launch) || staysInUse || slices.ContainsFunc(claims, isNeighbour)

		promised := m.promised(t)
		isStillShort := staysInUse && isShort(promised, after.Free)
		wasShort := t.short[0] || t.short[1] || isStillShort
		if wasShort && !isOverrun(t.peak, promised) {
			c.Starved = true
		}
	}
	return c
}

// followCompany keeps the last two samples, since a job that has run out takes a while to die.
func (m *Monitor) followCompany(s placement.Snapshot) {
	isStranger := func(p placement.Process) bool {
		l, known := m.listed[p.PID]
		return known && !l.own && !p.Resident && !m.Delegated
	}
	for _, t := range m.watcher.gpus {
		g, _ := s.Find(t.launch.UUID)
		own, hasStranger := ownBytes(s, g, m.owns), slices.ContainsFunc(g.Processes, isStranger)
		isKnown := own != placement.Unknown && g.Free != placement.Unknown
		t.hadStranger = t.hadStranger || hasStranger
		t.short = [2]bool{t.short[1], hasStranger && isKnown && isShort(m.promised(t), own+g.Free)}
	}
}

// promised is the job's reservation, or all of a card that it has exclusively.
func (m *Monitor) promised(t *track) int64 {
	if m.Exclusive && t.reserved == 0 {
		return t.launch.Free
	}
	return t.reserved
}

func isShort(promised, room int64) bool { return promised-room > max(reservationSlack, promised/50) }

// isInUse does not count the desktop.
func isInUse(g placement.GPU) bool {
	return g.Used-g.Held(func(p placement.Process) bool { return p.Resident }) > g.Overhead+firstRise
}
