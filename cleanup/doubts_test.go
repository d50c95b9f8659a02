package cleanup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

// twoGPUs has 1 GiB charged to a PID on each of GPU-a and GPU-b, or nothing for 0.
func twoGPUs(a, b int) placement.Snapshot {
	const gib = 1 << 30
	var s placement.Snapshot
	for i, pid := range []int{a, b} {
		g := placement.GPU{Index: i, UUID: "GPU-" + "ab"[i:i+1], Total: 24 * gib, Free: 24 * gib, Listed: true}
		if pid != 0 {
			g.Used, g.Free, g.Processes = gib, 23*gib, []placement.Process{{PID: pid, Bytes: gib}}
		}
		s.GPUs = append(s.GPUs, g)
	}
	return s
}

func TestDoubts(t *testing.T) {
	const dead = proc.MaxPID
	self, _ := proc.ReadStat(os.Getpid())
	given := []string{"GPU-a"}
	claimed := func(placement.Snapshot) []int { return []int{self.PID} }
	for name, c := range map[string]struct {
		check  Check
		now    placement.Snapshot
		want   Outcome
		reason string
	}{
		"no doubts":                     {Check{}, twoGPUs(self.PID, dead), Freed, ""},
		"outrun":                        {Check{Outrun: true}, twoGPUs(0, 0), Unverified, "coming and going"},
		"outrun and held":               {Check{Outrun: true, Processes: []process.ID{self.ID}}, twoGPUs(self.PID, 0), Held, "still holds"},
		"unproven":                      {Check{Unproven: []process.ID{self.ID}}, twoGPUs(0, 0), Unverified, fmt.Sprintf("job's: %s (%d)", self.Name, self.PID)},
		"no keeper, nothing new":        {Check{KeeperLost: true}, twoGPUs(0, 0), Freed, ""},
		"no keeper, a newcomer":         {Check{KeeperLost: true}, twoGPUs(self.PID, 0), Unverified, "keeper's record"},
		"no keeper, alive elsewhere":    {Check{KeeperLost: true}, twoGPUs(0, self.PID), Freed, ""},
		"no keeper, dead elsewhere":     {Check{KeeperLost: true}, twoGPUs(0, dead), Unverified, "keeper's record"},
		"the user's other process":      {Check{Given: given}, twoGPUs(self.PID, 0), Freed, "outside the job"},
		"one that was there before":     {Check{Given: given, Delegated: true, Before: twoGPUs(self.PID, 0)}, twoGPUs(self.PID, 0), Freed, ""},
		"a daemon's process":            {Check{Given: given, Delegated: true}, twoGPUs(self.PID, 0), Unverified, "outside the job"},
		"another job's, not a daemon's": {Check{Given: given, Delegated: true, Claimed: claimed}, twoGPUs(self.PID, 0), Freed, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c.check.GPUs = given
			if c.check.Before.GPUs == nil {
				c.check.Before = twoGPUs(0, 0)
			}
			read := func(context.Context) (placement.Snapshot, error) { return c.now, nil }
			for _, v := range []Verdict{c.check.Judge(c.now), c.check.Verify(t.Context(), 0, read)} {
				reasons := strings.Join(v.Reasons, "; ")
				unexpected := c.reason == "" && reasons != ""
				if v.Outcome != c.want || unexpected || !strings.Contains(reasons, c.reason) {
					t.Errorf("got %s %q, want %s %q", v.Outcome, reasons, c.want, c.reason)
				}
			}
		})
	}
}

func TestOutrunIsReportedWithoutTheDriver(t *testing.T) {
	read := func(context.Context) (placement.Snapshot, error) {
		return placement.Snapshot{}, errors.New("no answer")
	}
	v := Check{Outrun: true}.Verify(t.Context(), 0, read)
	if v.Outcome != Unverified || len(v.Reasons) != 2 || !strings.Contains(v.Reasons[0], "coming and going") {
		t.Errorf("got %s %q", v.Outcome, v.Reasons)
	}
}
