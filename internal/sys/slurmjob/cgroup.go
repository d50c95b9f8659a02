package slurmjob

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// Extern is the step that holds adopted logins, and under RunInJob the hooks.
const Extern = "extern"

// A Cgroup is a process's place among Slurm's cgroups. Its zero value is outside them.
type Cgroup struct {
	// Job is the job's ID or, from Slurm 26.05, its SLUID.
	Job string
	// Step is a number, "batch" or Extern.
	Step string
	// Daemon marks the cgroup of the step daemon itself. Only version 2 has one.
	Daemon bool

	v1 bool
	// devices means that the version 1 devices controller has the job too.
	devices bool
}

// ParseCgroup reads the text of /proc/PID/cgroup:
//
//	6:freezer:/slurm_n1/uid_1000/job_7/step_0
//	0::/system.slice/slurmstepd.scope/job_7/step_extern/slurm
//	0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0
func ParseCgroup(text string) Cgroup {
	var found Cgroup
	for controllers, path := range procfs.Memberships(text) {
		c := parsePath(strings.Split(path, "/"))
		if c.Job == "" {
			continue
		}
		if found.Job == "" {
			found = c
		}
		if slices.Contains(strings.Split(controllers, ","), "devices") {
			found.devices = true
		}
	}
	return found
}

func parsePath(path []string) Cgroup {
	// Users can make cgroups of any name in their own slice.
	if slices.Contains(path, "user.slice") {
		return Cgroup{}
	}
	for i := 1; i < len(path); i++ {
		v1 := i > 1 && isV1Root(path[i-2]) && strings.HasPrefix(path[i-1], "uid_")
		v2 := strings.HasSuffix(path[i-1], "slurmstepd.scope")
		if !v1 && !v2 {
			continue
		}
		job := jobOf(path[i])
		if job == "" {
			continue
		}
		c := Cgroup{Job: job, v1: v1}
		below := path[i+1:]
		if len(below) > 0 {
			c.Step = strings.TrimPrefix(below[0], "step_")
			c.Daemon = slices.Equal(below[1:], []string{"slurm"})
		}
		return c
	}
	return Cgroup{}
}

func isV1Root(name string) bool { return name == "slurm" || strings.HasPrefix(name, "slurm_") }

// jobOf returns the job that a directory is named for, or "".
func jobOf(name string) string {
	if id, ok := strings.CutPrefix(name, "job_"); ok && IsNumber(id) {
		return id
	}
	if isSLUID(name) {
		return name
	}
	return ""
}

func isSLUID(s string) bool {
	return len(s) == 14 && s[0] == 's' && strings.Trim(s[1:], "0123456789ABCDEFGHJKMNPQRSTVWXYZ") == ""
}

// IsNumber reports whether s could number a job, a step or a task.
func IsNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
