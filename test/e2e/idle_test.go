package e2e

import (
	"syscall"
	"testing"
	"time"
)

const oneCard = `gpu "NVIDIA A10" total=24G`

// What depends on the clock is tested in package monitor, which has one of its own.

func TestIdleJobIsWarnedAndEnded(t *testing.T) {
	m := machine(t, oneCard)
	const job = "simjob count TERM saved alloc 2G ready up await go busy 80 sleep 300ms free await-count"
	p := m.Start("gpurun --idle-timeout 0.4 --warm-up 1h --report r --notify 'echo $GPURUN_EVENT >>events' " + job)
	m.PID("up")
	// This one starts later and has no warm-up.
	m.Run("gpurun --idle-timeout 0.8 simjob hold").Exits(124)
	equal(t, "it was ended in its warm-up", p.Running(), true)
	m.Write("go", "")
	p.Wait().Exits(124).Says(`(?s)no work on GPU 0 .* will be ended in 0.4s .*--idle-timeout 0.4s.*ending the job: it has done no work`)
	equal(t, "events", m.Read("events"), "start\nidle\nend\n")
	equal(t, "SIGTERMs", lines(m, "saved"), 1)
	equal(t, "ended_by", m.Report("r").EndedBy, "idle-timeout")
}

func TestOnlyAJobThatIsSurelyIdleIsEnded(t *testing.T) {
	const rest = "alloc 1G sleep 2.5s"
	for name, c := range map[string]struct{ machine, steps, says string }{
		"work of nobody in particular": {oneCard + " util=1", rest, "memory freed"},
		"work on its second GPU":       {oneCard + "\n" + oneCard + " util=3", "alloc-on 1 1G " + rest, "memory freed"},
		"no figure":                    {oneCard + " fault=no-utilization", rest, "--idle-timeout cannot be enforced"},
		"MIG":                          {oneCard + "\nmig 1g.6gb total=6G", rest, "--idle-timeout cannot be enforced"},
	} {
		t.Run(name, func(t *testing.T) {
			machine(t, c.machine).Run("gpurun --gpus all --idle-timeout 0.8 simjob " + c.steps).Exits(0).Says(c.says).Omits("ending the job")
		})
	}
}

func TestTheLeastWorkBreaksARest(t *testing.T) {
	// Samples of the moment miss this, and its memory stays the same.
	const burst = "busy 1 sleep 5ms free"
	for name, c := range map[string]struct{ neighbour, steps string }{
		"a burst":                   {"", burst},
		"a burst beside a busy job": {"alloc 1G busy 90", burst},
		"loading a model":           {"", "alloc 10M"},
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, oneCard)
			m.Start("simjob " + c.neighbour + " ready neighbour hold")
			m.PID("neighbour")
			m.Start("gpurun --warm-up 1 simjob alloc 1G ready up await go " + c.steps + " hold")
			m.PID("up")
			awaitIdle(m, 0, 2)
			began := time.Now()
			m.Write("go", "")
			m.Await("the rest to start again", func() bool {
				idle := outlookOf(m).Jobs[0].Idle
				return idle == nil || float64(*idle) < time.Since(began).Seconds()+0.5
			})
		})
	}
}

func TestANeighboursWorkIsNotTheJobs(t *testing.T) {
	m := machine(t, oneCard)
	m.Start("simjob alloc 1G busy 90 ready neighbour hold")
	m.PID("neighbour")
	m.Run("gpurun --idle-timeout 0.5 simjob alloc 1G hold").Exits(124)
	// Without the driver's samples, nothing says whose the work is.
	m.Set(oneCard + " fault=no-samples")
	m.Run("gpurun --idle-timeout 0.5 simjob alloc 1G sleep 1.5s").Exits(0)
}

func TestAJobThatSavesIsNotIdle(t *testing.T) {
	m := machine(t, oneCard)
	p := m.Start("gpurun --idle-timeout 0.5 --warm-up 1h --report r simjob count TERM hit alloc 1G busy 50 ready up await-count free sleep 1.5s")
	m.PID("up")
	p.Signal(syscall.SIGTERM)
	p.Wait().Exits(0).Omits("no work")
	equal(t, "ended_by", m.Report("r").EndedBy, "request")
}
