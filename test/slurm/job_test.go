//go:build slurm

package slurm

import (
	"strings"
	"testing"
)

func inOrder(t *testing.T) cluster {
	c := newCluster(t, "--drain", "KillWait=20")
	c.Set("first-minor 0\ngpu Card count=4") // gres.conf names these devices
	return c
}

func TestAJobGetsItsWholeAllocationAndNoMore(t *testing.T) {
	c := inOrder(t)
	c.submit("-w n1 --gres=gpu:1", "exec gpurun simjob alloc 1G ready up hold")
	c.PID("up")
	id := c.submit("-w n1 --gres=gpu:2", `for option in '' '-n 1' '-d 3' '-n 3'; do gpurun -q $option printenv CUDA_VISIBLE_DEVICES 2>/dev/null || echo $?; done
		srun --gres=none gpurun -q true 2>/dev/null; echo $?`)
	c.jobIs(id, "COMPLETED")
	equal(t, "output", c.Read(id+".log"), "1,2\n2\n125\n125\n125\n")
}

func TestACheckpointCompletes(t *testing.T) {
	for name, c := range map[string]struct{ options, command, signal string }{
		"on scancel":  {"", "scancel ", "TERM"},
		"on --signal": {"--time=600 --signal=B:USR1@3600", "scontrol update TimeLimit=60 JobId=", "USR1"},
	} {
		t.Run(name, func(t *testing.T) {
			cl := inOrder(t)
			id := cl.submit("-w n1 --gres=gpu:1 "+c.options,
				"exec gpurun simjob block "+c.signal+" alloc 2G ready up await-signal "+c.signal+" sleep 1s ready saved")
			cl.PID("up")
			cl.AwaitSample()
			cl.admin(c.command + id).Exits(0)
			cl.PID("saved")
			cl.hookSays(`epilog .* GPU 0: clean$`)
			equal(t, "verified, in\n"+cl.Read(id+".log"), strings.Contains(cl.Read(id+".log"), "peak 2 GiB, GPU 0 memory freed"), true)
		})
	}
}

func TestArrayTasksAndStepsDoNotBlockEachOther(t *testing.T) {
	c := inOrder(t)
	c.Write("up", "")
	// Two tasks share each card, and each has two steps on it. All must run at once.
	c.submit("-w n1 --array=1-4 --gres=shard:1", "for i in 1 2; do srun --overlap gpurun -x -m 20G simjob ready up await go & done; wait")
	c.Ready("up", 8)
	c.Write("go", "")
	c.Await("the epilogs", func() bool { return strings.Count(c.Read("hooks"), "epilog") == 4 })
	equal(t, "clean", strings.Count(c.Read("hooks"), ": clean\n"), 8)
	equal(t, "drained", c.drained("n1"), "")
}

func TestRanksOfOneStepShareItsGPUs(t *testing.T) {
	for _, options := range []string{"-m 16G", "-x", "-n 4 -w"} {
		t.Run(options, func(t *testing.T) {
			c := inOrder(t)
			c.Write("up", "")
			// The last rank comes when the others have filled their cards.
			c.Write("task", `#!/bin/sh
				[ $SLURM_PROCID = 3 ] && simjob await late
				exec gpurun --report r$SLURM_PROCID `+options+` simjob alloc-on $SLURM_PROCID 15G ready up await go$SLURM_PROCID`)
			id := c.submit("-w n1 -n4 --gres=gpu:4", "srun ./task")
			c.Ready("up", 3)
			c.Write("late", "")
			c.Ready("up", 4)
			for _, rank := range []string{"0", "3", "1", "2"} {
				c.Write("go"+rank, "")
				c.Await("the report of rank "+rank, func() bool { return c.Exists("r" + rank) })
			}
			c.jobIs(id, "COMPLETED")
			log := c.Read(id + ".log")
			equal(t, "verdicts, in\n"+log, strings.Count(log, "GPUs 0,1,2,3 memory freed\n"), 4)
			slowVerdicts := strings.Count(log, "waiting for the GPU memory")
			equal(t, "lines, in\n"+log, strings.Count(log, "\n")-slowVerdicts, 8)
		})
	}
}

func TestRanksThatEachAskForOneGPUSpread(t *testing.T) {
	c := inOrder(t)
	c.Write("up", "")
	c.submit("-w n1 -n4 --gres=gpu:4", `srun gpurun -n 1 -m 16G sh -c 'touch on$CUDA_VISIBLE_DEVICES; exec simjob ready up hold'`)
	c.Ready("up", 4)
	for _, gpu := range []string{"0", "1", "2", "3"} {
		equal(t, "a rank is on GPU "+gpu, c.Exists("on"+gpu), true)
	}
}
