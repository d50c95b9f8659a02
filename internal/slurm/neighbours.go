package slurm

import (
	"strings"
	"sync"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// neighbours returns a test for the processes of other live jobs.
func (j Job) neighbours() func(pid int) bool {
	live := sync.OnceValue(jobsWithSteps)
	return func(pid int) bool {
		e, ok := examine(pid)
		if !ok || j.owns(e) {
			return false
		}
		if e.inSlurmCgroup() {
			return true
		}
		named := e.env.Get("SLURM_JOB_ID")
		if named == j.ID && j.onOtherNode(e) {
			return true
		}
		for p := range proc.Lineage(pid) {
			if job, isDaemon := jobOfStepDaemon(p); isDaemon {
				return job != j.ID
			}
		}
		return named != j.ID && live()[named]
	}
}

// jobOfStepDaemon reads the job from a step daemon's title: "slurmstepd: [7.batch]".
func jobOfStepDaemon(p proc.Stat) (job string, ok bool) {
	if p.Name != "slurmstepd" {
		return "", false
	}
	if uid, _ := proc.Owner(p.PID); uid != 0 {
		return "", false
	}
	_, title, _ := strings.Cut(strings.Join(proc.Cmdline(p.PID), " "), "[")
	job, _, _ = strings.Cut(title, ".")
	return job, job != ""
}

// jobsWithSteps are the jobs that have a step daemon on this node.
func jobsWithSteps() map[string]bool {
	jobs := map[string]bool{}
	for _, p := range proc.Stats(processesOf(0, func(int) bool { return true })) {
		if job, ok := jobOfStepDaemon(p); ok {
			jobs[job] = true
		}
	}
	return jobs
}
