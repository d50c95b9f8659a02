package monitor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// reservationSlack allows for the driver's own use, which grows with each context.
const reservationSlack = 64 * text.MiB

// noteIntruder looks for a stranger that has come to an exclusive card, or has
// taken memory that the job reserved.
func (m *Monitor) noteIntruder(s placement.Snapshot) {
	// A daemon's process may well be doing the job's own work.
	if m.Delegated || s.ForeignPIDs || m.watcher.notes.has(Intruder) {
		return
	}
	for _, t := range m.watcher.gpus {
		note, found := m.intrusion(s, t)
		if found {
			m.watcher.notes.add(Intruder, note)
			m.say([]Note{{Intruder, note}})
			return
		}
	}
}

func (m *Monitor) intrusion(s placement.Snapshot, t *track) (note string, found bool) {
	g, _ := s.Find(t.launch.UUID)
	own := ownBytes(s, g, m.owns)
	outstanding := t.reserved - own
	isShort := own != placement.Unknown && g.Free != placement.Unknown && outstanding-g.Free > reservationSlack
	if !isShort && !m.Exclusive {
		return "", false
	}

	strangers := m.grownStrangers(t.launch, g)
	// A job that overruns into the reservation is named, unless it is a rank of this one.
	sparesSharers := !isShort || m.Grant.WithRanks
	if sparesSharers && len(strangers) > 0 {
		strangers = m.withoutSharers(s, g, strangers)
	}
	if len(strangers) == 0 {
		return "", false
	}
	p := slices.MaxFunc(strangers, func(a, b placement.Process) int { return cmp.Compare(grownBy(t.launch, a), grownBy(t.launch, b)) })
	user, known := proc.Owner(p.PID)
	if !known {
		user = placement.Unknown
	}
	note = fmt.Sprintf("%s holds %s on GPU %s, ", whose(user, p.PID), amount(p.Bytes), g.Label())
	if isShort {
		return note + fmt.Sprintf("so that only %s is left for the %s that the job reserved; gpurun cannot keep it off, so ask its owner",
			text.Bytes(own+g.Free), text.Bytes(t.reserved)), true
	}
	return note + "which the job has exclusively; gpurun cannot keep it off, so ask its owner", true
}

// grownStrangers returns the processes that are known not to be the job's, and that
// have come or grown since the launch.
func (m *Monitor) grownStrangers(launch, now placement.GPU) (strangers []placement.Process) {
	for _, p := range now.Processes {
		l, known := m.listed[p.PID]
		if known && !l.own && !p.Resident && grownBy(launch, p) > 0 {
			strangers = append(strangers, p)
		}
	}
	return strangers
}

// grownBy is positive for any newcomer, even one of unknown size.
func grownBy(launch placement.GPU, p placement.Process) int64 {
	at := slices.IndexFunc(launch.Processes, func(q placement.Process) bool { return q.PID == p.PID })
	if at < 0 {
		return max(1, p.Bytes)
	}
	return p.Bytes - launch.Processes[at].Bytes
}

// withoutSharers leaves out the jobs that were given this card too: the job around
// this one, and the other ranks of a Slurm step.
func (m *Monitor) withoutSharers(s placement.Snapshot, g placement.GPU, strangers []placement.Process) []placement.Process {
	claims, _ := m.Machine.Claims(s)
	for _, c := range claims {
		if slices.ContainsFunc(c.Shares, func(share placement.Share) bool { return share.UUID == g.UUID }) {
			strangers = slices.DeleteFunc(strangers, func(p placement.Process) bool { return slices.Contains(c.PIDs, p.PID) })
		}
	}
	// No claim accounts for a process that has died since the sample, whoever's it was.
	return slices.DeleteFunc(strangers, hasDied)
}

// hasDied is false of a process that hidepid conceals.
func hasDied(p placement.Process) bool {
	stat, err := proc.ReadStat(p.PID)
	if err != nil {
		return !proc.Exists(p.PID)
	}
	return stat.Dead()
}
