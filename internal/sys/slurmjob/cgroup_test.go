package slurmjob

import (
	"strings"
	"testing"
)

// Whatever is below a step's cgroup is that step's, and nothing in a user's own slice is.
func FuzzParseCgroup(f *testing.F) {
	for _, seed := range []string{"user/task_0", "slurm", "slurmstepd.scope/job_8/step_1", "a:b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, below string) {
		if strings.Contains(below, "\n") || strings.Contains(below, "user.slice") {
			t.Skip()
		}
		for _, step := range []string{"0::/system.slice/slurmstepd.scope/job_7/step_0/", "6:freezer:/slurm_n1/uid_5/job_7/step_0/"} {
			if c := ParseCgroup("7:cpu:/\n" + step + below); c.Job != "7" || c.Step != "0" {
				t.Fatalf("%s%s gives %+v", step, below, c)
			}
		}
		if c := ParseCgroup("0::/user.slice/" + below); c != (Cgroup{}) {
			t.Fatalf("a user's cgroup gives %+v", c)
		}
	})
}
