package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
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
		if got := job.owns(evidence{c.uid, cgroupJob(c.cgroups), proc.Environ(strings.ReplaceAll(c.env, " ", "\x00"))}); got != c.want {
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
	const doubt = "in doubt"
	for name, c := range map[string]struct {
		gpus                  []placement.GPU
		gres, visible, gpuMap string
		want                  string
	}{
		"files as written":      {gres: "Name=gpu File=/dev/nvidia3\nName=gpu File=/dev/nvidia[0-2]", want: "GPUs 2,1"},
		"a subset":              {gres: "Name=gpu File=/dev/nvidia[2-3] # the others are private", want: "GPUs 0,2"},
		"another node's lines":  {gres: "NodeName=n[2-3] Name=gpu File=/dev/nvidia[2-3]\r\nnodename = x,n[01,1] name=gpu \\\n File=/dev/nvidia[0-3]", want: "GPUs 1,3"},
		"detected by NVML":      {gres: "AutoDetect=nvml", want: "GPUs 0,1"},
		"NVML over files":       {gres: "AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-1,3]", want: "GPUs 1,2"},
		"detection off here":    {gres: "AutoDetect=nvml\nNodeName=n1 AutoDetect=off Name=gpu File=/dev/nvidia[0-3]", want: "GPUs 1,3"},
		"detected by file name": {gres: "AutoDetect=nvidia", want: "GPUs 1,3"},
		"UUIDs from Slurm":      {gres: "AutoDetect=nvidia", visible: "GPU-3,GPU-0", want: "GPUs 3,0"},
		"the map":               {gres: "AutoDetect=nvml", gpuMap: "GPU-2,GPU-3", want: "GPUs 2,3"},
		"MIG by UUID":           {gpus: mig, visible: "MIG-b", want: "GPU 0:1"},
		"another card is lost":  {gpus: lost, gres: "Name=gpu File=/dev/nvidia[0-3]", want: "GPUs 1,3"},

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
		write(t, conf, "NodeName=DEFAULT Gres=gpu:a:3(S:0),gpu:b,shard:8\nNodeName=n[1-3]")
		if c.gres != "" {
			write(t, filepath.Join(filepath.Dir(conf), "gres.conf"), c.gres)
		}
		if c.gpus == nil {
			c.gpus = shuffled
		}
		gpuMap, _ := ParseMap(c.gpuMap)
		gpus, err := Job{Node: "n1", GPUs: "0,1", Visible: c.visible}.resolve(c.gpus, gpuMap, conf)
		if got := placement.Describe(gpus...); err == nil && got != c.want || err != nil && c.want != doubt {
			t.Errorf("%s: %s, %v; want %s", name, got, err, c.want)
		}
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"a,n[1-2,05]x[3]", "n[9-1]", "[0-99999][0-99999]", "A = b \\\nC=\"d\" # e", "0::/slurmstepd.scope/job_7"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if names, _ := expand(s); len(names) > maxNames+len(s) {
			t.Fatalf("%d names", len(names))
		}
		if lines, _ := parseConf(s, func(string) ([]line, error) { return nil, nil }); len(lines) > strings.Count(s, "\n")+1 {
			t.Fatalf("%d lines", len(lines))
		}
		if id := cgroupJob(s); id != "" && !isNumber(id) && !isSLUID(id) {
			t.Fatalf("job %q", id)
		}
	})
}
