package cleanup

import (
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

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

// add records a finding. The worst outcome stands, with the reasons for it alone.
func (v *Verdict) add(o Outcome, w wait, reason string) {
	bestFirst := []Outcome{Freed, Unverified, Held}
	if slices.Index(bestFirst, o) > slices.Index(bestFirst, v.Outcome) {
		v.Outcome, v.Reasons = o, nil
	}
	if o == v.Outcome {
		v.Reasons = append(v.Reasons, reason)
	}
	v.wait = max(v.wait, w)
}

// Judge gives the verdict on one snapshot.
func (c Check) Judge(now placement.Snapshot) Verdict { return c.addDoubts(c.judge(now)) }

func (c Check) judge(now placement.Snapshot) Verdict {
	v := Verdict{Outcome: Freed, After: now}
	charged := c.judgeListed(&v, now)
	c.judgeSurvivors(&v, charged)
	for _, uuid := range c.GPUs {
		c.compare(now, uuid).judge(&v)
	}
	return v
}

// foreign reports whether the driver's PIDs cannot be compared with the job's.
func (c Check) foreign(now placement.Snapshot) bool { return now.ForeignPIDs || c.Before.ForeignPIDs }

// judgeListed finds the job's processes in the driver's lists, and returns their PIDs.
func (c Check) judgeListed(v *Verdict, now placement.Snapshot) (charged []int) {
	if c.foreign(now) {
		return nil
	}
	for _, g := range now.GPUs {
		for _, p := range g.Processes {
			state, ours := c.stateOf(g, p)
			if ours {
				charged = append(charged, p.PID)
				v.add(Held, toDeadline, fmt.Sprintf("process %d (%s) still holds %s on GPU %s", p.PID, state, amount(p.Bytes), g.Label()))
			}
		}
	}
	return charged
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

// stateOf describes a listed process, and reports whether it is the job's.
func (c Check) stateOf(g placement.GPU, p placement.Process) (state string, ours bool) {
	if c.listedBefore(g, p) || !c.hadPID(p.PID) {
		return "", false
	}
	s, err := proc.ReadStat(p.PID)
	if err != nil {
		return "gone", !proc.Exists(p.PID)
	}
	// If the PID has been reused, the entry may be either process's.
	samePIDAndStart := slices.Contains(c.Processes, s.ID)
	return fmt.Sprintf("%s, state %c", s.Name, s.State), samePIDAndStart
}

func (c Check) hadPID(pid int) bool {
	return slices.ContainsFunc(c.Processes, func(id process.ID) bool { return id.PID == pid })
}

func (c Check) listedBefore(g placement.GPU, p placement.Process) bool {
	before, _ := c.Before.Find(g.UUID)
	_, listed := entry(before, p.PID)
	return listed
}

func amount(bytes int64) string {
	if bytes == placement.Unknown {
		return "memory"
	}
	return text.Bytes(bytes)
}
