package cleanup

import (
	"os"
	"runtime"
	"testing"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// oneGPU has some GiB without an owner, and some for each PID.
func oneGPU(unowned int64, held map[int]int64) placement.Snapshot {
	const gib = 1 << 30
	g := placement.GPU{UUID: "GPU-a", Total: 24 * gib, Used: unowned * gib, Listed: true}
	for pid, size := range held {
		g.Used += size * gib
		g.Processes = append(g.Processes, placement.Process{PID: pid, Bytes: size * gib})
	}
	g.Free = g.Total - g.Used
	return placement.Snapshot{GPUs: []placement.GPU{g}}
}

func foreign(s placement.Snapshot) placement.Snapshot {
	s.ForeignPIDs = true
	return s
}

func numa(s placement.Snapshot) placement.Snapshot {
	s.GPUs[0].NUMA = true
	return s
}

func TestTheBaselineFollowsWhatOthersFree(t *testing.T) {
	type held = map[int]int64
	var none placement.Snapshot
	for name, c := range map[string]struct {
		before, during, now placement.Snapshot
		want                Outcome
	}{
		"it stays":                    {oneGPU(8, nil), oneGPU(8, nil), oneGPU(8, nil), Freed},
		"it all goes":                 {oneGPU(8, nil), none, oneGPU(0, nil), Freed},
		"what stays may be the job's": {oneGPU(8, nil), oneGPU(4, nil), oneGPU(4, nil), Unverified},
		"some goes, unseen":           {oneGPU(8, nil), none, oneGPU(4, nil), Unverified},
		"the job's takes its place":   {oneGPU(8, nil), oneGPU(0, held{7: 8}), oneGPU(8, nil), Unverified},
		"a foreign neighbour stays":   {foreign(oneGPU(0, held{7: 8})), none, oneGPU(0, held{7: 8}), Freed},
		"a foreign one shrinks":       {foreign(oneGPU(0, held{7: 8})), none, oneGPU(0, held{7: 2}), Freed},
		"a foreign one is succeeded":  {foreign(oneGPU(0, held{7: 8})), none, oneGPU(0, held{9: 8}), Unverified},
		"a sandbox's one PID grows":   {foreign(oneGPU(0, held{1: 2})), none, oneGPU(0, held{1: 6}), Unverified},
	} {
		v := Check{Before: c.before, During: c.during, GPUs: []string{"GPU-a"}}.Judge(c.now)
		if v.Outcome != c.want {
			t.Errorf("%s: got %s %v, want %s", name, v.Outcome, v.Reasons, c.want)
		}
	}
}

func TestUnattributed(t *testing.T) {
	type held = map[int]int64
	self, dead, jobs := os.Getpid(), proc.MaxPID, proc.MaxPID+1
	counted := func(p placement.Process) bool { return p.PID == jobs }
	for name, c := range map[string]struct {
		now placement.Snapshot
		gib int64
	}{
		"a process of ours":      {oneGPU(1, held{self: 9}), 0},
		"the job's dead":         {oneGPU(1, held{jobs: 9}), 0},
		"no entry":               {oneGPU(10, nil), 9},
		"a PID that is not here": {oneGPU(1, held{dead: 9}), 9},
		"a foreign PID":          {foreign(oneGPU(1, held{self: 9})), 9},
		"the kernel's pages":     {numa(oneGPU(10, held{dead: 2})), 2},
		"a card that has gone":   {placement.Snapshot{}, 0},
	} {
		if got := Unattributed(oneGPU(1, nil), c.now, "GPU-a", counted); got != c.gib<<30 {
			t.Errorf("%s: got %d bytes, want %d GiB", name, got, c.gib)
		}
	}
}

func TestHoldersLeavesGOMAXPROCSAlone(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	done, highest := make(chan struct{}), 1
	go func() {
		defer close(done)
		// Memory without an owner has every process examined.
		holding.Holders(oneGPU(8, nil), nil)
	}()
	for running := true; running; runtime.Gosched() {
		select {
		case <-done:
			running = false
		default:
		}
		highest = max(highest, runtime.GOMAXPROCS(0))
	}
	if highest != 1 {
		t.Errorf("GOMAXPROCS went to %d", highest)
	}
}
