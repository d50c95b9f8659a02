// Package slurmjob says which Slurm job a process runs in.
package slurmjob

import (
	"cmp"
	"os"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// Step names the job step that the caller runs in, or is "" outside Slurm.
func Step() string {
	job := os.Getenv("SLURM_JOB_ID")
	if job == "" {
		return ""
	}
	if IsLogin() {
		return job + "." + Extern
	}
	return job + "." + cmp.Or(os.Getenv("SLURM_STEP_ID"), "batch")
}

// Rank numbers the caller among the tasks of an srun. It is "" anywhere else,
// even in a batch script, which Slurm also calls rank 0.
func Rank() string {
	if os.Getenv("SLURM_JOB_ID") == "" || !IsNumber(os.Getenv("SLURM_STEP_ID")) {
		return ""
	}
	return os.Getenv("SLURM_PROCID")
}

// IsLogin reports whether the caller is in an ssh login that pam_slurm_adopt put
// into a job. Such a login gets SLURM_JOB_ID, and no word of the job's GPUs.
func IsLogin() bool {
	if os.Getenv("SLURM_JOB_ID") == "" || os.Getenv("SLURM_STEP_ID") != "" {
		return false
	}
	return OwnCgroup().Step == Extern
}

// OwnCgroup returns the caller's place among Slurm's cgroups.
func OwnCgroup() Cgroup { return ParseCgroup(proc.Cgroups(os.Getpid())) }
