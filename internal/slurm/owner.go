package slurm

import (
	"slices"
	"strings"
	"sync"

	"github.com/gpurun/gpurun/internal/proc"
)

// cgroupJob returns the job ID or SLUID in the text of /proc/PID/cgroup:
//
//	6:freezer:/slurm_n1/uid_1000/job_7/step_0
//	0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0
//	0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0
func cgroupJob(cgroups string) string {
	for line := range strings.Lines(cgroups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		path := strings.Split(fields[len(fields)-1], "/")
		// Users can make cgroups of any name in their own slice.
		if len(fields) < 3 || slices.Contains(path, "user.slice") {
			continue
		}
		for i := 1; i < len(path); i++ {
			v2 := strings.HasSuffix(path[i-1], "slurmstepd.scope")
			v1 := i > 1 && strings.HasPrefix(path[i-1], "uid_") && (path[i-2] == "slurm" || strings.HasPrefix(path[i-2], "slurm_"))
			if id, ok := strings.CutPrefix(path[i], "job_"); ok && isNumber(id) && (v1 || v2) {
				return id
			}
			if v2 && isSLUID(path[i]) {
				return path[i]
			}
		}
	}
	return ""
}

func isSLUID(s string) bool {
	return len(s) == 14 && s[0] == 's' && strings.Trim(s[1:], "0123456789ABCDEFGHJKMNPQRSTVWXYZ") == ""
}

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
		if e, ok := examine(s.PID); ok && j.owns(e) && !exempt(s, e) && s.ID.Alive() {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// leftovers searches the processes of the job's user. Other users' can be the
// job's only by cgroup; they are found as descendants, or on the GPUs.
func (j Job) leftovers() []proc.ID {
	return j.proven(proc.Filter(proc.All(), func() func(int) bool {
		return func(pid int) bool {
			if uid, ok := proc.Owner(pid); !ok || uid != j.UID {
				return false
			}
			return proc.Getenv(pid, "SLURM_JOB_ID") == j.ID || cgroupJob(proc.Cgroups(pid)) != ""
		}
	}))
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
