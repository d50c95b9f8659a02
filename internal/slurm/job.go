// Package slurm is the prolog and the epilog, and what they need to know of
// Slurm. It reads only the hook's environment, Slurm's own configuration and the
// kernel: nothing that a user can write is proof, and the controller is not asked.
package slurm

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/slurmjob"
)

// The hooks, as SLURM_SCRIPT_CONTEXT names them less "_slurmd".
const (
	Prolog = "prolog"
	Epilog = "epilog"
)

// hookOf goes by the exact values: "prolog_task" stays set inside jobs.
func hookOf(context string) string {
	if context == Prolog+"_slurmd" || context == Epilog+"_slurmd" {
		return strings.TrimSuffix(context, "_slurmd")
	}
	return ""
}

// Context returns the hook that slurmd started this process as, or "".
func Context() string { return hookOf(os.Getenv("SLURM_SCRIPT_CONTEXT")) }

// A Job is the one that a hook runs for.
type Job struct {
	ID, SLUID string
	UID       int
	Node      string
	// GPUs are positions in slurmd's list, and Visible is CUDA_VISIBLE_DEVICES,
	// which holds UUIDs on some versions.
	GPUs, Visible string
}

// jobFromEnv reads a hook's environment.
func jobFromEnv() (Job, error) {
	j := Job{
		ID: os.Getenv("SLURM_JOB_ID"), SLUID: os.Getenv("SLURM_JOB_SLUID"), Node: os.Getenv("SLURMD_NODENAME"),
		GPUs: os.Getenv("SLURM_JOB_GPUS"), Visible: os.Getenv("CUDA_VISIBLE_DEVICES"),
	}
	if !slurmjob.IsNumber(j.ID) {
		return j, errors.New("SLURM_JOB_ID is not a job's number; this command is for slurmd to run")
	}
	uid, err := strconv.ParseUint(os.Getenv("SLURM_JOB_UID"), 10, 32)
	if err != nil {
		return j, fmt.Errorf("SLURM_JOB_UID of job %s is not a user's number", j.ID)
	}
	j.UID = int(uid)
	return j, nil
}

func (j Job) hasGPUs() bool { return j.GPUs != "" || isUUID(j.Visible) }
