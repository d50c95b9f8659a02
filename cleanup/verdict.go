// Package cleanup finds out who holds GPU memory, ends processes that are
// proven to be unwanted, and verifies that their memory came back.
//
// It takes snapshots as values and looks processes up in /proc. A PID from the
// driver is never a reason to signal: it may be dead, reused, or from another
// namespace.
package cleanup

import (
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// ProcessID names one process for good.
type ProcessID = process.ID

// An Outcome is what became of a job's memory.
type Outcome string

// The outcomes.
const (
	// Freed: the driver lists nothing of the job, and memory with no listed
	// owner is back near its level at launch.
	Freed Outcome = "freed"
	// Held: a process of the job will not die, or is still charged with memory.
	Held Outcome = "held"
	// Unverified: the driver cannot tell, or memory rose that nobody owns.
	Unverified Outcome = "unverified"
)

// A Verdict is an outcome and its grounds.
type Verdict struct {
	Outcome Outcome
	// Reasons are sentences. With Freed, they say where the check was weaker.
	Reasons []string
	// After is the snapshot that was judged, if there was one.
	After placement.Snapshot

	wait wait
}

// wait is how long a verdict is worth polling for a better one.
type wait int

const (
	noWait wait = iota
	briefly
	toDeadline
)

// A Check describes a job that has ended.
type Check struct {
	// Before is the machine without the job.
	Before placement.Snapshot
	// GPUs are the UUIDs that the job was given or was seen on. Their memory is
	// compared; the rest are only searched for the job's processes.
	GPUs []string
	// Processes were the job's. One that is known to be gone needs no start time.
	Processes []ProcessID
	// Survivors are those of them that would not die.
	Survivors []ProcessID
	// Neighbours are PIDs that the driver listed meanwhile, and not the job's.
	Neighbours []int

	// The rest is optional. It tells of what may be the job's without proof, which
	// can make a verdict Unverified and never Held.

	// Given are those of GPUs that the job was given. The verdict mentions the
	// user's other processes that came to them meanwhile.
	Given []string
	// Outrun means that the job still forked faster than it was killed.
	Outrun bool
	// KeeperLost means that Processes may lack some orphans of the job.
	KeeperLost bool
	// Unproven are processes left alive for lack of proof that they are the job's.
	Unproven []ProcessID
	// Delegated means that the command hands work to a daemon, so that anyone's
	// process that came to Given may be doing it.
	Delegated bool
	// Claimed, if set, returns the PIDs in a snapshot that belong to other jobs.
	Claimed func(placement.Snapshot) []int
}

func (v *Verdict) add(o Outcome, w wait, reason string) {
	severity := []Outcome{Freed, Unverified, Held}
	switch slices.Index(severity, o) - slices.Index(severity, v.Outcome) {
	case 0:
		v.Reasons = append(v.Reasons, reason)
	case 1, 2:
		v.Outcome, v.Reasons = o, []string{reason}
	}
	v.wait = max(v.wait, w)
}

// Judge gives the verdict on one snapshot.
func (c Check) Judge(now placement.Snapshot) Verdict { return c.addDoubts(c.judge(now)) }

func (c Check) judge(now placement.Snapshot) Verdict {
	v := Verdict{Outcome: Freed, After: now}
	foreign := now.ForeignPIDs || c.Before.ForeignPIDs
	var charged []int
	for _, g := range now.GPUs {
		for _, p := range g.Processes {
			if state, ours := c.state(g, p); ours && !foreign {
				charged = append(charged, p.PID)
				v.add(Held, toDeadline, fmt.Sprintf("process %d (%s) still holds %s on GPU %s", p.PID, state, amount(p.Bytes), g.Label()))
			}
		}
	}
	c.judgeSurvivors(&v, charged)
	for _, uuid := range c.GPUs {
		before, _ := c.Before.Find(uuid)
		g, found := now.Find(uuid)
		if !found {
			g, g.Fault = before, placement.Lost
		}
		c.judgeMemory(&v, before, g, foreign)
	}
	return v
}

func (c Check) judgeSurvivors(v *Verdict, except []int) {
	for _, id := range c.Survivors {
		s, visible := id.Stat()
		switch {
		case slices.Contains(except, id.PID):
		case visible && !s.Dead():
			v.add(Held, noWait, fmt.Sprintf("process %d (%s, state %c) will not die", id.PID, s.Name, s.State))
		case id.Start == 0 && proc.Exists(id.PID): // concealed by hidepid
			v.add(Held, noWait, fmt.Sprintf("process %d will not die", id.PID))
		}
	}
}

// state reports whether a listed process is the job's, and describes it.
func (c Check) state(g placement.GPU, p placement.Process) (string, bool) {
	if c.listedBefore(g, p) || !c.had(p.PID) {
		return "", false
	}
	s, err := proc.ReadStat(p.PID)
	if err != nil {
		return "gone", !proc.Exists(p.PID)
	}
	// Otherwise the PID has been reused, and the entry may be either's.
	return fmt.Sprintf("%s, state %c", s.Name, s.State), slices.Contains(c.Processes, s.ID)
}

func (c Check) had(pid int) bool {
	return slices.ContainsFunc(c.Processes, func(id ProcessID) bool { return id.PID == pid })
}

func (c Check) listedBefore(g placement.GPU, p placement.Process) bool {
	before, _ := c.Before.Find(g.UUID)
	return slices.ContainsFunc(before.Processes, func(q placement.Process) bool { return q.PID == p.PID })
}

func (c Check) judgeMemory(v *Verdict, before, g placement.GPU, foreign bool) {
	name := "GPU " + g.Label()
	switch {
	case g.Fault == placement.Silent:
		v.add(Unverified, toDeadline, name+" "+string(g.Fault))
		return
	case g.Fault == placement.Lost || g.Fault != "" && g.Used == placement.Unknown:
		v.add(Unverified, noWait, name+" "+string(g.Fault))
		return
	case g.Unified && g.Listed:
		v.add(Unverified, noWait, name+" lists nothing of the job, but its memory is the host's and cannot be compared")
		return
	case g.Unified || g.Used == placement.Unknown || before.UUID == "" || before.Used == placement.Unknown:
		v.add(Unverified, noWait, name+" does not report its memory")
		return
	}

	// A dead PID that nobody saw alive may be one of the job's short-lived ones.
	// One that the job shared with an earlier or later process may stand for either.
	neighbour := func(p placement.Process) bool {
		return !c.had(p.PID) && (c.listedBefore(g, p) || slices.Contains(c.Neighbours, p.PID) || proc.Exists(p.PID))
	}
	byTotal := foreign || !g.Listed || !before.Listed
	if byTotal {
		neighbour = func(placement.Process) bool { return false }
	}
	rise := g.Used - g.Held(neighbour) - (before.Used - before.Held(func(placement.Process) bool { return !byTotal }))
	working := func(p placement.Process) bool { return !p.Resident && (byTotal || neighbour(p)) }
	shared := before.Used > before.Overhead+before.Held(func(p placement.Process) bool { return p.Resident }) ||
		!byTotal && slices.ContainsFunc(g.Processes, working)
	doubtful := slices.IndexFunc(g.Processes, func(p placement.Process) bool { return !neighbour(p) })
	switch {
	case rise > tolerance(g, byTotal) && shared:
		v.add(Unverified, briefly, fmt.Sprintf("%s has %s more in use than at launch that no live process is listed for; it has other users", name, text.Bytes(rise)))
	case rise > tolerance(g, byTotal):
		v.add(Unverified, toDeadline, fmt.Sprintf("%s has %s more in use than at launch that cannot be tied to any process", name, text.Bytes(rise)))
	case byTotal:
		v.add(Freed, noWait, "judged by the total of "+name+" alone")
	// The tolerance is for the driver's own use, and excuses no entry.
	case doubtful >= 0:
		p := g.Processes[doubtful]
		v.add(Unverified, briefly, fmt.Sprintf("%s charges %s to process %d, which may have been the job's", name, amount(p.Bytes), p.PID))
	}
}

// tolerance allows for the driver's own use, which grows with each context.
func tolerance(g placement.GPU, byTotal bool) int64 {
	if byTotal {
		return 64 * text.MiB
	}
	return (64 + 12*int64(len(g.Processes))) * text.MiB
}

func amount(bytes int64) string {
	if bytes == placement.Unknown {
		return "memory"
	}
	return text.Bytes(bytes)
}
