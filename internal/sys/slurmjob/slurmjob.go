// Package slurmjob says which Slurm job the caller runs in.
package slurmjob

import (
	"cmp"
	"os"
)

// Step names the job step that the caller runs in, or is "" outside Slurm.
func Step() string {
	job := os.Getenv("SLURM_JOB_ID")
	if job == "" {
		return ""
	}
	return job + "." + cmp.Or(os.Getenv("SLURM_STEP_ID"), "batch")
}
