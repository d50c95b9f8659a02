package slurm

import (
	"os"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
)

// evidence is what a process shows of where it belongs.
type evidence struct {
	uid    int
	cgroup slurmjob.Cgroup
	env    proc.Environ
}

func examine(pid int) (evidence, bool) {
	uid, ok := proc.Owner(pid)
	return evidence{uid: uid, cgroup: slurmjob.ParseCgroup(proc.Cgroups(pid)), env: proc.ReadEnviron(pid)}, ok
}

func (e evidence) inSlurmCgroup() bool { return e.cgroup.Job != "" }

// has reports whether a cgroup is this job's.
func (j Job) has(c slurmjob.Cgroup) bool {
	if c.Job == "" {
		return false
	}
	return c.Job == j.ID || c.Job == j.SLUID
}

// owns is the proof: the job's cgroup, or else its ID together with its user. A
// cgroup overrules the environment, which anyone can set.
func (j Job) owns(e evidence) bool {
	if e.inSlurmCgroup() {
		return j.has(e.cgroup)
	}
	return e.uid == j.UID && e.env.Get("SLURM_JOB_ID") == j.ID && !j.onOtherNode(e)
}

// onOtherNode matters where several slurmd share a host.
func (j Job) onOtherNode(e evidence) bool {
	node := e.env.Get("SLURMD_NODENAME")
	return node != "" && j.Node != "" && node != j.Node
}

// exempts reports whether a process is to be left alone even if it carries the
// job's ID or is in its cgroup.
func (j Job) exempts(s proc.Stat, e evidence) bool {
	// An MPS daemon serves other jobs.
	if strings.HasPrefix(s.Name, "nvidia-cuda-mps") {
		return true
	}
	// A name or a variable is believed only of a user who could run a hook.
	if e.uid != 0 && e.uid != os.Geteuid() {
		return false
	}
	isHook := hookOf(e.env.Get("SLURM_SCRIPT_CONTEXT")) != ""
	// Under RunInJob, the step daemon and all that the site's hooks start are in
	// the job's extern step.
	startedBySite := e.cgroup.Step == slurmjob.Extern && e.uid != j.UID
	return isHook || strings.HasPrefix(s.Name, "slurm") || e.cgroup.Daemon || startedBySite
}

// isOwn reports whether pid is this hook, above it, or below it as its probe is.
// They all carry the job's ID, and may run as its user.
func isOwn(pid int) bool { return descends(pid, os.Getpid()) || descends(os.Getpid(), pid) }

func descends(pid, ancestor int) bool {
	for p := range proc.Lineage(pid) {
		if p.PID == ancestor {
			return true
		}
	}
	return false
}

// proven returns those of pids that are the job's.
func (j Job) proven(pids []int) (ids []proc.ID) {
	// The identity is read first and checked last, so that the evidence is its own.
	for _, s := range proc.Stats(pids) {
		e, ok := examine(s.PID)
		if !ok || !j.owns(e) || j.exempts(s, e) || isOwn(s.PID) {
			continue
		}
		if s.Alive() {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// leftovers looks in the job's cgroups, and among the processes of its user.
func (j Job) leftovers() []proc.ID {
	tagged := processesOf(j.UID, func(pid int) bool { return proc.Getenv(pid, "SLURM_JOB_ID") == j.ID })
	members := j.members("/sys/fs/cgroup", proc.Cgroups(os.Getpid()))
	return j.proven(distinct(append(members, tagged...)))
}

// processesOf lists the processes of a user that pass a test.
func processesOf(user int, wanted func(pid int) bool) []int {
	test := func(pid int) bool {
		uid, ok := proc.Owner(pid)
		return ok && uid == user && wanted(pid)
	}
	return proc.Filter(proc.All(), func() func(int) bool { return test })
}

// spares keeps a descendant of a leftover that shows itself to be another's.
func (j Job) spares(id proc.ID) bool {
	s, alive := id.Stat()
	e, ok := examine(id.PID)
	if !alive || !ok || j.exempts(s, e) {
		return true
	}
	if j.owns(e) {
		return false
	}
	named := e.env.Get("SLURM_JOB_ID")
	namesOtherJob := named != "" && named != j.ID
	return e.inSlurmCgroup() || e.uid != j.UID || namesOtherJob
}
