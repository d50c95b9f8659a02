package e2e

import "testing"

func TestAnEnginesWorkKeepsAJobFromBeingIdle(t *testing.T) {
	for _, engine := range []string{"encoder=40", "decoder=40", "jpeg=40", "optical-flow=40", "jpeg=40 fault=engine-bursts"} {
		t.Run(engine, func(t *testing.T) {
			m := machine(t, oneCard+" "+engine)
			// The driver charges this neighbour with all the work that it can attribute.
			m.Start("simjob alloc 1G busy 2 ready neighbour hold")
			m.PID("neighbour")
			m.Run("gpurun --idle-timeout 0.4 simjob alloc 1G sleep 1.5s").Exits(0).Omits("no work")
		})
	}
}

func TestAnEnginesWorkCountsForRankingAndTheIdleNote(t *testing.T) {
	m := machine(t, oneCard+" used=400 util=20\n"+oneCard+" used=400 jpeg=80")
	m.Run("gpurun true").Exits(0).Says("using GPU 0")
	m.Run("gpurun -d 1 --warm-up 0.1 simjob alloc 1G sleep 1.5s").Exits(0).Omits("note")
	m.Set(oneCard)
	m.Start("gpurun --warm-up 0.1 simjob alloc 1G hold").Says("only 0% busy")
}
