//go:build slurm

package slurm

// Slurm 22.05 has no RunInJob, and these tests must not make cgroups on the host.
// So the cases here replay an environment and a cgroup tree as Slurm's source
// gives them, on real processes.

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

const (
	scope     = "system.slice/slurmstepd.scope/"
	confining = "TaskPlugin=task/cgroup\n"
)

// A recordedNode has four GPUs, and runs one job.
type recordedNode struct {
	*rig.Machine
	job string
}

// newRecordedNode takes the GPUs that the driver shows inside the job.
func newRecordedNode(t *testing.T, shown, settings string) recordedNode {
	t.Parallel()
	m := rig.New(t, shown)
	m.NeedNamespaces()
	m.Write("slurm.conf", "NodeName=n1 Gres=gpu:4\n"+settings)
	m.Write("gres.conf", "AutoDetect=nvml\n")
	m.Write("cgroup.conf", "ConstrainDevices=yes\n")
	job := fmt.Sprint(firstJob.Add(100))
	return recordedNode{m.With("SLURM_CONF="+m.Path("slurm.conf"), "SLURMD_NODENAME=n1"), job}
}

// in returns a prefix that runs a command with this /proc/self/cgroup.
func (n recordedNode) in(cgroups string) string {
	name := fmt.Sprint("cgroups", firstJob.Add(1))
	n.Write(name, strings.ReplaceAll(cgroups, "JOB", n.job)+"\n")
	return fmt.Sprintf(`unshare --mount sh -c 'mount --bind %s /proc/$$/cgroup && exec "$@"' sh `, name)
}

func TestAnAdoptedLogin(t *testing.T) {
	const (
		v2      = "0::/" + scope + "job_JOB/step_extern/user/task_special"
		freezer = "6:freezer:/slurm/uid_0/job_JOB/step_extern\n"
		devices = "5:devices:/slurm/uid_0/job_JOB/step_extern/task_0"
		two     = "gpu Card count=2"
	)
	for name, c := range map[string]struct {
		shown, settings, cgroups string
		status                   int
		says                     string
	}{
		"confined":            {two, confining, v2, 0, "GPUs 0,1"},
		"confined, version 1": {two, "", freezer + devices, 0, "GPUs 0,1"},
		"others are denied":   {"gpu Card fault=no-permission\n" + two, confining, v2, 0, "GPUs 1,2"},
		"in a job with none":  {"", confining, v2, 125, "no GPU was allocated"},
		"with all denied":     {"gpu Card fault=no-permission", confining, v2, 125, "no GPU was allocated"},
		"not confined":        {two, "", v2, 125, "does not confine(.|\n)*srun --overlap --jobid="},
		"nor under version 1": {two, confining, freezer + "5:devices:/", 125, "does not confine"},
		"not known":           {two, "Include missing.conf", v2, 0, "cannot tell whether Slurm confines"},
		"a batch script":      {two, confining, "0::/" + scope + "job_JOB/step_batch/user/task_0", 125, "no GPU was allocated"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newRecordedNode(t, c.shown, c.settings)
			n.With("SLURM_JOB_ID=" + n.job).Run(n.in(c.cgroups) + "gpurun touch ran").Exits(c.status).Says(c.says)
			equal(t, "the job ran", n.Exists("ran"), c.status == 0)
		})
	}
}

func TestHooksUnderRunInJob(t *testing.T) {
	n := newRecordedNode(t, "gpu Card minor=2", confining+"PrologFlags=RunInJob\n")
	const extern = "0::/" + scope + "job_JOB/step_extern/slurm"
	hook := func(name string) *rig.Machine {
		return n.With("SLURM_SCRIPT_CONTEXT="+name+"_slurmd", "SLURM_JOB_ID="+n.job, "SLURM_JOB_UID=65534", "SLURM_JOB_GPUS=2", "CUDA_VISIBLE_DEVICES=2")
	}
	hook("prolog").Run(n.in(extern) + "gpurun slurm prolog --drain=unverified").Exits(0).Says(`prolog job \d+ \(nobody\) GPU 0: clean\n`)
	n.Run("gpurun doctor").Omits("lacks PrologFlags")

	// One mount namespace has the tree, and the cgroup of each process in it. The
	// script stands for the step daemon, and the monitor for what a site's prolog started.
	n.Write("hit", "")
	n.Write("node", `#!/bin/bash -e
		job=/sys/fs/cgroup/`+scope+`job_$SLURM_JOB_ID
		enter() {
			mkdir -p $job/$2; echo $1 >>$job/$2/cgroup.procs
			echo 0::${job#/sys/fs/cgroup}/$2 >cgroup.$1; mount --bind cgroup.$1 /proc/$1/cgroup
		}
		bare="env -u SLURM_SCRIPT_CONTEXT -u SLURM_JOB_ID -u CUDA_VISIBLE_DEVICES"
		mount -t tmpfs none /sys/fs/cgroup
		$bare simjob count TERM hit ready monitor hold >/dev/null 2>&1 &
		enter $! step_extern/slurm
		$bare setpriv --reuid=65534 simjob mark leak alloc 4G ready worker hold >/dev/null 2>&1 &
		enter $! step_0/user/task_0
		disown -a
		enter $$ step_extern/slurm
		simjob await monitor await worker
		(enter $BASHPID step_extern/slurm; exec gpurun slurm epilog --drain=unverified)
		echo the step daemon lives`)
	hook("epilog").Run("unshare --mount ./node").Exits(0).Prints("the step daemon lives").
		Says(`epilog job \d+ \(nobody\) GPU 0: clean; ended pid \d+ \(simjob, nobody, 4 GiB\)\n`)
	equal(t, "the worker lives", n.Lives("leak"), false)
	equal(t, "the monitor is untouched", rig.Identify(n.PID("monitor")).Alive() && n.Read("hit") == "", true)
}
