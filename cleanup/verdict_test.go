package cleanup

import (
	"os"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

func TestJudge(t *testing.T) {
	const gib, dead = 1 << 30, proc.MaxPID // no process ever has that PID
	self, _ := proc.ReadStat(os.Getpid())
	earlier := process.ID{PID: self.PID, Start: self.Start - 1}
	holding := func(pid int) placement.Snapshot {
		g := placement.GPU{UUID: "GPU-a", Total: 24 * gib, Free: 24 * gib, Listed: true}
		if pid != 0 {
			g.Used, g.Free, g.Processes = gib, 23*gib, []placement.Process{{PID: pid, Bytes: gib}}
		}
		return placement.Snapshot{GPUs: []placement.GPU{g}}
	}
	foreign := holding(self.PID)
	foreign.ForeignPIDs = true
	little := func(pid int) placement.Snapshot {
		s := holding(pid)
		s.GPUs[0].Used, s.GPUs[0].Processes[0].Bytes = gib/32, gib/32
		return s
	}
	unlisted := holding(dead)
	unlisted.GPUs[0].Processes = nil

	for name, c := range map[string]struct {
		check Check
		now   placement.Snapshot
		want  Outcome
	}{
		"the job's process lives":           {Check{Processes: []process.ID{self.ID}}, holding(self.PID), Held},
		"it is dead but still charged":      {Check{Processes: []process.ID{{PID: dead}}}, holding(dead), Held},
		"its PID has been reused":           {Check{Processes: []process.ID{earlier}}, holding(self.PID), Unverified},
		"a live neighbour":                  {Check{}, holding(self.PID), Freed},
		"its PID was charged before it ran": {Check{Before: holding(dead), Processes: []process.ID{{PID: dead}}}, holding(dead), Unverified},
		"a dead process nobody saw":         {Check{}, holding(dead), Unverified},
		"a reused PID holds little":         {Check{Processes: []process.ID{earlier}}, little(self.PID), Unverified},
		"other memory left meanwhile":       {Check{Before: unlisted}, holding(dead), Unverified},
		"a dead neighbour":                  {Check{Neighbours: []int{dead}}, holding(dead), Freed},
		"a host PID equals the job's":       {Check{Processes: []process.ID{self.ID}}, foreign, Unverified},
		"a survivor holds no memory":        {Check{Survivors: []process.ID{self.ID}}, holding(0), Held},
		"a survivor has died since":         {Check{Survivors: []process.ID{earlier}}, holding(0), Freed},
		"the card has vanished":             {Check{}, placement.Snapshot{}, Unverified},
	} {
		if c.check.GPUs = []string{"GPU-a"}; c.check.Before.GPUs == nil {
			c.check.Before = holding(0)
		}
		if v := c.check.Judge(c.now); v.Outcome != c.want {
			t.Errorf("%s: got %s %v, want %s", name, v.Outcome, v.Reasons, c.want)
		}
	}
}
