package slurm

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/placement"
)

const sluid = "s5K1KKYAYG5D00"

var job = Job{ID: "7", SLUID: sluid, UID: 1000, Node: "n1"}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestOwnership(t *testing.T) {
	const v2 = "0::/system.slice/slurmstepd.scope/"
	for _, c := range []struct {
		cgroups string
		uid     int
		env     string
		want    bool
	}{
		{"7:cpu:/\n6:freezer:/slurm_n1/uid_1000/job_7/step_0\n", 0, "", true},
		{"5:devices:/slurm/uid_1000/job_7/step_batch/task_0\n", 1000, "SLURM_JOB_ID=8", true},
		{v2 + "job_7/step_extern/user/task_special\n", 1000, "", true},
		{"0::/kubepods/x/system.slice/n1_slurmstepd.scope/job_7/step_0/user/task_0\n", 1000, "", true},
		{v2 + sluid + "/step_0/user/task_0\n", 1000, "", true},
		{"0::/\n", 1000, "A=1 SLURM_JOB_ID=7", true},

		{v2 + "job_77/step_0/user/task_0\n", 1000, "SLURM_JOB_ID=7", false},
		{v2 + "s5K1KKYAYG5D01/step_0/user/task_0\n", 1000, "SLURM_JOB_ID=7", false},
		{v2 + "system\n", 0, "", false},
		{"0::/docker/job_7\n", 1000, "", false},
		{"0::/user.slice/user-5.slice/user@5.service/slurmstepd.scope/job_7\n", 5, "", false},
		{"0::/\n", 1001, "SLURM_JOB_ID=7", false},
		{"0::/\n", 1000, "SLURM_JOB_ID=77 XSLURM_JOB_ID=7 SLURM_JOB_IDS=7", false},
		{"0::/\n", 1000, "SLURM_JOB_ID=7 SLURMD_NODENAME=n2", false},
		{"0::/\n", 1000, "", false},
	} {
		if got := job.owns(evidence{c.uid, slurmjob.ParseCgroup(c.cgroups), proc.Environ(strings.ReplaceAll(c.env, " ", "\x00"))}); got != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestCgroupMembers(t *testing.T) {
	root := t.TempDir()
	for path, pids := range map[string]string{
		"freezer/slurm_n1/uid_1000/job_7/step_0":                  "1\n2\n",
		"system.slice/slurmstepd.scope/job_7/step_0/user/task_0":  "3\n",
		"pod/a/system.slice/n1_slurmstepd.scope/" + sluid + "/x":  "4\n",
		"system.slice/slurmstepd.scope/job_77/step_0/user/task_0": "9\n",
	} {
		write(t, filepath.Join(root, path, "cgroup.procs"), pids)
	}
	if got := fmt.Sprint(job.members(root, "1:cpu:/\n0::/pod/a/system.slice/slurmd.service\n")); got != "[1 2 3 4]" {
		t.Error(got)
	}
}

func TestMapping(t *testing.T) {
	// nvidia-smi's GPU 0 is /dev/nvidia2.
	var shuffled []placement.GPU
	for i, minor := range []int{2, 0, 3, 1} {
		shuffled = append(shuffled, placement.GPU{Index: i, Minor: minor, UUID: fmt.Sprint("GPU-", i)})
	}
	lost := append([]placement.GPU{{Minor: placement.Unknown, Fault: placement.Lost}}, shuffled[1:]...)
	mig := []placement.GPU{{UUID: "MIG-a", MIG: &placement.MIG{}}, {UUID: "MIG-b", MIG: &placement.MIG{Number: 1}}}
	const (
		doubt     = "in doubt"
		typed     = "Name=gpu Type=t4 File=/dev/nvidia[0-1]\nName=gpu Type=a100 File=/dev/nvidia[2-3]"
		confining = "TaskPlugin=task/affinity,task/cgroup"
		v1Hook    = "6:freezer:/slurm/uid_1000/job_7/step_extern\n"
		v2Hook    = "0::/system.slice/slurmstepd.scope/job_7/step_extern/slurm\n"
	)
	for name, c := range map[string]struct {
		gpus                        []placement.GPU
		gres, visible, gpuMap       string
		node, conf, cgroup, numbers string
		want                        string
	}{
		"files as written":      {gres: "Name=gpu File=/dev/nvidia3\nName=gpu File=/dev/nvidia[0-2]", want: "GPUs 2,1"},
		"a subset":              {node: "gpu:2", gres: "Name=gpu File=/dev/nvidia[2-3] # the others are private", want: "GPUs 0,2"},
		"another node's lines":  {gres: "NodeName=n[2-3] Name=gpu File=/dev/nvidia[2-3]\r\nnodename = x,n[01,1] name=gpu \\\n File=/dev/nvidia[0-3]", want: "GPUs 1,3"},
		"detected by NVML":      {node: "gpu:a:3(S:0,1),gpu:b,shard:8", gres: "AutoDetect=nvml", want: "GPUs 0,1"},
		"NVML over files":       {node: "gpu:3", gres: "AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-1,3]", want: "GPUs 1,2"},
		"detection off here":    {gres: "AutoDetect=nvml\nNodeName=n1 AutoDetect=off Name=gpu File=/dev/nvidia[0-3]", want: "GPUs 1,3"},
		"detected by file name": {gres: "AutoDetect=nvidia", want: "GPUs 1,3"},
		"UUIDs from Slurm":      {gres: "AutoDetect=nvidia", visible: "GPU-3,GPU-0", want: "GPUs 3,0"},
		"the map":               {gres: "AutoDetect=nvml", gpuMap: "GPU-2,GPU-3", want: "GPUs 2,3"},
		"MIG by UUID":           {gpus: mig, visible: "MIG-b", want: "GPU 0:1"},
		"another card is lost":  {gpus: lost, gres: "Name=gpu File=/dev/nvidia[0-3]", want: "GPUs 1,3"},

		"types in slurm.conf's order": {node: "gpu:a100:2,gpu:t4:2", gres: typed, want: "GPUs 0,2"},
		"types in any case":           {node: "gpu:A100:no_consume:2,gpu:T4:2", gres: typed, want: "GPUs 0,2"},
		"repeats add up":              {node: "gpu:a100:1,gpu:t4:2,gpu:a100", gres: typed, want: "GPUs 0,2"},
		"surplus files are dropped":   {node: "gpu:t4:1,gpu:a100:2", gres: typed, want: "GPUs 1,0"},
		"no type takes any":           {gres: typed, want: "GPUs 1,3"},
		"plain lines come first":      {gres: "NodeName=n1 Name=gpu File=/dev/nvidia[0-1]\nName=gpu File=/dev/nvidia[2-3]", want: "GPUs 0,2"},
		"detection ignores types":     {node: "gpu:t4:2,gpu:a100:2", gres: "AutoDetect=nvml\n" + typed, want: "GPUs 0,1"},
		"detection adds files":        {gres: "AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-1,3]", want: "GPUs 0,1"},
		"one type and no Gres=":       {node: "shard:8", gres: "Name=gpu Type=t4 File=/dev/nvidia[0-3]", want: "GPUs 1,3"},
		"several files of one card":   {node: "gpu:2", gres: "Name=gpu MultipleFiles=/dev/nvidia3,/dev/dri/card1\nName=gpu File=/dev/nvidia0", want: "GPUs 2,1"},
		"several types and no Gres=":  {node: "shard:8", gres: typed, want: doubt},
		"a type with no file":         {node: "gpu:h100:2,gpu:t4:2", gres: typed, want: doubt},
		"typed and untyped":           {node: "gpu:2,gpu:t4:2", gres: typed, want: doubt},
		"types and no files":          {gpus: shuffled[1:3], node: "gpu:a100,gpu:t4", want: doubt},

		"confined in the job":        {gpus: shuffled[:2], numbers: "2,3", gres: "AutoDetect=nvml", conf: confining, cgroup: v2Hook, want: "GPUs 0,1"},
		"confined under version 1":   {gpus: shuffled[:2], numbers: "2,3", gres: "AutoDetect=nvml", cgroup: v1Hook + "5:devices:/slurm/uid_1000/job_7/step_extern", want: "GPUs 0,1"},
		"confined, a card unmanaged": {gpus: shuffled[1:], numbers: "1", node: "gpu:2", gres: "Name=gpu File=/dev/nvidia[2-3]", conf: confining, cgroup: v2Hook, want: "GPU 2"},
		"in the job, not confined":   {numbers: "2,3", gres: "AutoDetect=nvml", conf: confining, cgroup: v1Hook, want: "GPUs 2,3"},
		"not confined, cards gone":   {gpus: shuffled[:2], numbers: "2,3", gres: "AutoDetect=nvml", cgroup: v2Hook, want: doubt},
		"not in the job, cards gone": {gpus: shuffled[:2], numbers: "2,3", gres: "AutoDetect=nvml", conf: confining, want: doubt},

		"nothing says":         {want: doubt},
		"MIG by number":        {gpus: mig, gres: "AutoDetect=nvml", want: doubt},
		"lost under detection": {gpus: lost, gres: "AutoDetect=nvml", want: doubt},
		"fewer than managed":   {gpus: shuffled[:3], gres: "AutoDetect=nvml", want: doubt},
		"another maker's":      {gres: "Name=gpu File=/dev/dri/card[0-3]", want: doubt},
		"a missing include":    {gres: "Include more.conf", want: doubt},
		"a short map":          {gpuMap: "GPU-2", want: doubt},
		"an unknown UUID":      {visible: "GPU-9", want: doubt},
	} {
		conf := filepath.Join(t.TempDir(), "slurm.conf")
		write(t, conf, "NodeName=DEFAULT Gres="+cmp.Or(c.node, "gpu:4(S:0),shard:8")+"\nNodeName=n[1-3]\n"+c.conf)
		write(t, filepath.Join(filepath.Dir(conf), "cgroup.conf"), "ConstrainDevices=yes")
		if c.gres != "" {
			write(t, filepath.Join(filepath.Dir(conf), "gres.conf"), c.gres)
		}
		if c.gpus == nil {
			c.gpus = shuffled
		}
		gpuMap, _ := ParseMap(c.gpuMap)
		hook := Hook{
			Options: Options{GPUMap: gpuMap}, ConfPath: conf, cgroup: slurmjob.ParseCgroup(c.cgroup),
			Job: Job{ID: "7", Node: "n1", GPUs: cmp.Or(c.numbers, "0,1"), Visible: c.visible},
		}
		gpus, err := hook.resolve(c.gpus)
		got := doubt
		if err == nil {
			got = placement.Describe(gpus...)
		}
		if got != c.want {
			t.Errorf("%s: %s, %v; want %s", name, got, err, c.want)
		}
	}
}
