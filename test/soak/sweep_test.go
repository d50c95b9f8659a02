//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// sweepRunJob takes its sweep's name and its row. Every seventh row fails at first.
const sweepRunJob = `row=$1-$2
echo "$row $GPURUN_JOB_ID" >>started.$1
simjob alloc 5G sleep 30ms || exit
if [ $(($2 % 7)) = 0 ] && [ ! -e failed.$row ]; then touch failed.$row; exit 1; fi`

// sweepFaults counts the broken promises of sweeps. A row has vanished if none of its
// jobs succeeded, and is repeated if it was started again after that, or twice under one ID.
type sweepFaults struct{ rows, kills, vanished, repeated int }

// A rowSweep is one user's sweep, with --each.
type rowSweep struct {
	m      *rig.Machine
	name   string
	rows   int
	random *rand.Rand
}

// launchers returns the user's gpurun processes, the feeders apart. Nothing but the
// sweep runs as that user.
func (s rowSweep) launchers() (feeders, others []proc.ID) {
	for _, p := range s.m.Processes() {
		switch args := proc.Cmdline(p.PID); {
		case p.Name != "gpurun":
		case slices.Contains(args, "{row}"):
			feeders = append(feeders, p.ID)
		default:
			others = append(others, p.ID)
		}
	}
	return feeders, others
}

// upset kills the feeder, a run's gpurun, or all of them, at some instant.
func (s rowSweep) upset() (kills int) {
	time.Sleep(time.Duration(s.random.IntN(1500)) * time.Millisecond)
	feeders, others := s.launchers()
	for _, victim := range pick(s.random, feeders, feeders, others[:min(1, len(others))], slices.Concat(feeders, others)) {
		if victim.Signal(syscall.SIGKILL) == nil {
			kills++
		}
	}
	return kills
}

func (s rowSweep) run(gpurun string) (kills int) {
	options := pick(s.random, "", "-m 6G", "-m auto", "-m 6G --max-running 2")
	s.m.Run(fmt.Sprintf("%s --name %s --grace 0.2 %s --each row=1..%d sh job %[2]s {row}", gpurun, s.name, options, s.rows)).Exits(0)
	for range 4 {
		kills += s.upset()
		// This may come while runs of a dead feeder are still going.
		s.m.Run("gpurun requeue --failed")
	}
	for range 4 {
		s.m.Run("gpurun await --all")
		s.m.Run("gpurun requeue --failed")
	}
	return kills
}

func (s rowSweep) judge(faults *sweepFaults) {
	type run struct {
		ID       string `json:"id"`
		ExitCode int    `json:"exit_code"`
	}
	succeeded := map[string]bool{}
	for _, r := range rig.Decode[struct{ Runs []run }](s.m.T, s.m.Run("gpurun history --json").Stdout).Runs {
		succeeded[r.ID] = r.ExitCode == 0
	}
	done, seen := map[string]bool{}, map[string]bool{}
	for line := range strings.Lines(s.m.Read("started." + s.name)) {
		row, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		if done[row] || seen[id] {
			faults.repeated++
		}
		if seen[id] = true; succeeded[id] {
			done[row] = true
		}
	}
	faults.rows += s.rows
	faults.vanished += s.rows - len(done)
}

func soakSweeps(m *rig.Machine, gpurun string, rows int, seed uint64) (faults sweepFaults) {
	m.Set(healthy)
	m.Write("job", sweepRunJob)
	var mu sync.Mutex
	for first := 0; first < rows; first += users * batch {
		var running sync.WaitGroup
		for user := range users {
			s := rowSweep{m: m.AsNewUser(), name: fmt.Sprint("sweep", first+user), rows: batch, random: rand.New(rand.NewPCG(seed, uint64(first+user)))}
			running.Go(func() {
				kills := s.run(gpurun)
				mu.Lock()
				defer mu.Unlock()
				faults.kills += kills
				s.judge(&faults)
			})
		}
		running.Wait()
	}
	return faults
}

func TestSoakOfSweeps(t *testing.T) {
	got := soakSweeps(rig.New(t, ""), "gpurun", *jobs/2, *seed)
	t.Logf("%+v", got)
	if got.vanished+got.repeated > 0 || got.kills == 0 {
		t.Error("a promise was broken, or nothing was killed")
	}
}

// The stand-in runs the first row again and again, in place of the others.
func TestEachCounterOfSweepsCanFire(t *testing.T) {
	m := rig.New(t, "")
	m.Write("broken", "#!/bin/sh\n"+`exec gpurun --each row=1,1,1 --max-running 1 sh job "$2" {row}`)
	if got := soakSweeps(m, "./broken", 1, *seed); got.vanished == 0 || got.repeated == 0 {
		t.Errorf("they did not fire: %+v", got)
	}
}
