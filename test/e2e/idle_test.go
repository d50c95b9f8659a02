package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

const oneCard = `gpu "NVIDIA A10" total=24G`

// bursts works for 5 ms in every 100, which samples of the moment mostly miss. It
// holds the same memory throughout.
var bursts = strings.Repeat("busy 1 sleep 5ms free sleep 95ms ", 30)

func TestIdleJobIsWarnedAndEnded(t *testing.T) {
	for name, steps := range map[string]string{"after its work": "alloc 2G busy 80 sleep 300ms free", "never on its GPU": ""} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, oneCard)
			m.Run("gpurun --idle-timeout 0.6 --report r --notify 'echo $GPURUN_EVENT >>events' simjob count TERM saved " + steps + " await-count").Exits(124).
				Says(`(?s)no work on GPU 0 .* will be ended in 0.6s .*--idle-timeout 0.6s.*ending the job: it has done no work`)
			equal(t, "events", m.Read("events"), "start\nidle\nend\n")
			equal(t, "SIGTERMs", lines(m, "saved"), 1)
			equal(t, "ended_by", m.Report("r").EndedBy, "idle-timeout")
		})
	}
}

func TestOnlyAJobThatIsSurelyIdleIsEnded(t *testing.T) {
	const rest = "alloc 1G sleep 2.5s"
	for name, c := range map[string]struct{ machine, steps, says string }{
		"one percent":                  {oneCard, "busy 1 " + rest, "memory freed"},
		"bursts between samples":       {oneCard, "alloc 1G " + bursts, "memory freed"},
		"loading a model":              {oneCard, "grow 10M 50ms 50", "memory freed"},
		"work of nobody in particular": {oneCard + " util=3", rest, "memory freed"},
		"work on its second GPU":       {oneCard + "\n" + oneCard + " util=3", "alloc-on 1 1G " + rest, "memory freed"},
		"no figure":                    {oneCard + " fault=no-utilization", rest, "--idle-timeout cannot be enforced"},
		"MIG":                          {oneCard + "\nmig 1g.6gb total=6G", rest, "--idle-timeout cannot be enforced"},
	} {
		t.Run(name, func(t *testing.T) {
			machine(t, c.machine).Run("gpurun --gpus all --idle-timeout 0.8 simjob " + c.steps).Exits(0).Says(c.says).Omits("ending the job")
		})
	}
}

func TestANeighboursWorkIsNotTheJobs(t *testing.T) {
	m := machine(t, oneCard)
	m.Start("simjob alloc 1G busy 90 ready neighbour hold")
	m.PID("neighbour")
	m.Run("gpurun --idle-timeout 0.5 simjob alloc 1G hold").Exits(124)
	m.Run("gpurun --idle-timeout 0.8 simjob alloc 1G " + bursts).Exits(0)
	// Without the driver's samples, nothing says whose the work is.
	m.Set(oneCard + " fault=no-samples")
	m.Run("gpurun --idle-timeout 0.5 simjob alloc 1G sleep 1.5s").Exits(0)
}

func TestWorkAfterTheWarningSavesTheJob(t *testing.T) {
	m := machine(t, oneCard)
	p := m.Start("gpurun --idle-timeout 3 simjob alloc 1G await go busy 50 await done").Says("will be ended in 3s")
	m.Write("go", "")
	p.Says("will not be ended after all")
	m.Write("done", "")
	p.Wait().Exits(0)
}

func TestUnseenTimeIsNotIdleTime(t *testing.T) {
	const unseen = 4 * time.Second // more than is left of the timeout
	for name, hide := range map[string]func(*rig.Machine, *rig.Process){
		"suspended": func(_ *rig.Machine, p *rig.Process) {
			p.Signal(syscall.SIGSTOP)
			time.Sleep(unseen)
			p.Signal(syscall.SIGCONT)
		},
		"card lost": func(m *rig.Machine, _ *rig.Process) {
			m.Set(oneCard + " fault=lost")
			time.Sleep(unseen)
			m.Set(oneCard)
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, oneCard)
			p := m.Start("gpurun --idle-timeout 3 simjob alloc 1G hold").Says("will be ended")
			hide(m, p)
			p.Wait().Exits(124).Says(`(?s)will not be ended after all.*will be ended.*ending the job`)
		})
	}
}

func TestAJobThatSavesIsNotIdle(t *testing.T) {
	m := machine(t, oneCard)
	p := m.Start("gpurun --idle-timeout 0.5 --report r simjob count TERM hit alloc 1G busy 50 ready up await-count free sleep 1.5s")
	m.PID("up")
	p.Signal(syscall.SIGTERM)
	p.Wait().Exits(0).Omits("no work")
	equal(t, "ended_by", m.Report("r").EndedBy, "request")
}
