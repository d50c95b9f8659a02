package slurm

import (
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// evidence is what a process shows of where it belongs.
type evidence struct {
	uid    int
	cgroup string // the job that its cgroup names
	env    proc.Environ
}

func examine(pid int) (evidence, bool) {
	uid, ok := proc.Owner(pid)
	return evidence{uid: uid, cgroup: cgroupJob(proc.Cgroups(pid)), env: proc.ReadEnviron(pid)}, ok
}

// owns is the proof: the job's cgroup, or else its ID together with its user. A
// cgroup overrules the environment, which anyone can set.
func (j Job) owns(e evidence) bool {
	if e.cgroup != "" {
		return e.cgroup == j.ID || e.cgroup == j.SLUID
	}
	return e.uid == j.UID && e.env.Get("SLURM_JOB_ID") == j.ID && !j.otherNode(e)
}

// otherNode matters where several slurmd share a host.
func (j Job) otherNode(e evidence) bool {
	node := e.env.Get("SLURMD_NODENAME")
	return node != "" && j.Node != "" && node != j.Node
}

// exempt are Slurm's own processes, other hooks, which carry the job's ID too,
// and MPS daemons, which serve other jobs.
func exempt(s proc.Stat, e evidence) bool {
	slurms := strings.HasPrefix(s.Name, "slurm") || hookOf(e.env.Get("SLURM_SCRIPT_CONTEXT")) != ""
	return e.uid == 0 && slurms || strings.HasPrefix(s.Name, "nvidia-cuda-mps")
}

// proven returns those of pids that are the job's.
func (j Job) proven(pids []int) (ids []proc.ID) {
	for _, s := range proc.Stats(pids) {
		// The identity is read first and checked last, so that the evidence is its own.
		if e, ok := examine(s.PID); ok && j.owns(e) && !exempt(s, e) && s.Alive() {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// leftovers looks in the job's cgroups, and among the processes of its user.
func (j Job) leftovers() []proc.ID {
	tagged := proc.Filter(proc.All(), func() func(int) bool {
		return func(pid int) bool {
			uid, ok := proc.Owner(pid)
			return ok && uid == j.UID && proc.Getenv(pid, "SLURM_JOB_ID") == j.ID
		}
	})
	pids := append(j.members("/sys/fs/cgroup", proc.Cgroups(os.Getpid())), tagged...)
	return j.proven(slices.Compact(slices.Sorted(slices.Values(pids))))
}

// spares keeps a descendant of a leftover that shows itself to be another's.
func (j Job) spares(id proc.ID) bool {
	s, alive := id.Stat()
	e, ok := examine(id.PID)
	if !alive || !ok || exempt(s, e) {
		return true
	}
	other := e.env.Get("SLURM_JOB_ID")
	return !j.owns(e) && (e.cgroup != "" || e.uid != j.UID || other != "" && other != j.ID)
}

// neighbours returns a test for the processes of other live jobs.
func (j Job) neighbours() func(pid int) bool {
	live := sync.OnceValue(steppedJobs)
	return func(pid int) bool {
		e, ok := examine(pid)
		if !ok || j.owns(e) {
			return false
		}
		id := e.env.Get("SLURM_JOB_ID")
		if e.cgroup != "" || id == j.ID && j.otherNode(e) {
			return true
		}
		for p := range proc.Lineage(pid) {
			if job, isStep := stepOf(p); isStep {
				return job != j.ID
			}
		}
		return id != j.ID && live()[id]
	}
}

// stepOf reads the job from a step daemon's title: "slurmstepd: [7.batch]".
func stepOf(p proc.Stat) (job string, ok bool) {
	if uid, _ := proc.Owner(p.PID); p.Name != "slurmstepd" || uid != 0 {
		return "", false
	}
	_, title, _ := strings.Cut(strings.Join(proc.Cmdline(p.PID), " "), "[")
	job, _, _ = strings.Cut(title, ".")
	return job, job != ""
}

// steppedJobs are the jobs that have a step daemon on this node.
func steppedJobs() map[string]bool {
	jobs := map[string]bool{}
	roots := proc.Filter(proc.All(), func() func(int) bool {
		return func(pid int) bool { uid, ok := proc.Owner(pid); return ok && uid == 0 }
	})
	for _, p := range proc.Stats(roots) {
		if job, ok := stepOf(p); ok {
			jobs[job] = true
		}
	}
	return jobs
}
