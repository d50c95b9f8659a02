package e2e

import (
	"fmt"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func asRank(m *rig.Machine, rank int) *rig.Machine {
	return m.With("SLURM_JOB_ID=7", "SLURM_STEP_ID=0", fmt.Sprint("SLURM_PROCID=", rank), "CUDA_VISIBLE_DEVICES=0,1")
}

func TestOnlyWholeRanksOfOneStepShare(t *testing.T) {
	for name, driver := range map[string]string{
		"plain": "gpu Card count=2", "exclusive mode": "gpu Card count=2 mode=exclusive", "no figures": "gpu Card count=2 memory=no-process-figures",
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, driver)
			asRank(m, 0).Start("gpurun -m 16G simjob alloc 15G ready up hold")
			m.PID("up")
			asRank(m, 1).Run("gpurun -m 16G true").Exits(0).Says("using GPUs 0,1")
			asRank(m, 1).Run("gpurun -m 20G true").Exits(0)
			asRank(m, 1).Run("gpurun -m 30G true").Exits(125)
			asRank(m, 0).Run("gpurun -m 16G true").Exits(75)
			asRank(m, 1).Run("gpurun -n 1 -m 16G true").Exits(75)
			asRank(m, 1).Run("gpurun -d 0 -m 16G true").Exits(75)
		})
	}
}

func TestQueuedRanksStartTogether(t *testing.T) {
	m := machine(t, "gpu Card count=2")
	m.Write("up", "")
	m.Start("simjob alloc-on 0 20G ready stranger await leave")
	m.PID("stranger")
	for rank := range 2 {
		asRank(m, rank).Start(fmt.Sprintf("gpurun -w -m 16G simjob alloc-on %d 15G ready up hold", rank)).Says("in line")
	}
	m.Write("leave", "")
	m.Ready("up", 2)
}
