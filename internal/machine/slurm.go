package machine

import (
	"os"
	"slices"

	"github.com/gpurun/gpurun/internal/sys/slurmconf"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/placement"
)

func noAllocation() error {
	return &Error{Reason: "no GPU was allocated to this Slurm job", Hint: "ask Slurm for one, with --gres=gpu:1", NoGPU: true}
}

// checkSlurm refuses a Slurm job whose GPUs are none, or cannot be known.
func checkSlurm() error {
	if isBareLogin() {
		return checkLogin()
	}
	// Slurm removes the variable from a job with no GPU, and may not confine it.
	value, set := os.LookupEnv(visibleVariable)
	allocated := set && value != "NoDevFiles"
	if slurmjob.Step() == "" || allocated {
		return nil
	}
	return noAllocation()
}

// isBareLogin reports whether the caller is an adopted ssh login with no list of
// GPUs. Only its confinement then says which are the job's.
func isBareLogin() bool {
	_, set := os.LookupEnv(visibleVariable)
	return !set && slurmjob.IsLogin()
}

func loginConfinement() slurmjob.Confinement {
	return slurmjob.OwnCgroup().Confinement(slurmconf.Path())
}

func checkLogin() error {
	if loginConfinement() != slurmjob.Unconfined {
		return nil
	}
	return &Error{
		Reason: "Slurm does not confine this ssh login to its job's GPUs, nor say which they are",
		Hint:   "run it as a step of the job: srun --overlap --jobid=$SLURM_JOB_ID gpurun COMMAND",
	}
}

// checkLoginGPUs refuses a login that is kept from every GPU.
func checkLoginGPUs(all []placement.GPU) error {
	anyOpen := slices.ContainsFunc(all, func(g placement.GPU) bool { return g.Fault != placement.Forbidden })
	if !anyOpen && isBareLogin() {
		return noAllocation()
	}
	return nil
}

func loginWarnings() []Warning {
	if !isBareLogin() || loginConfinement() != slurmjob.Unknown {
		return nil
	}
	return []Warning{{
		Kind: "slurm",
		Text: "cannot tell whether Slurm confines this ssh login; taking the GPUs that the driver shows for its job's",
		Hint: "if some are not, name the job's with --devices",
	}}
}

// slurmRank returns the caller's rank in its srun if it wants the whole allocation,
// which it then shares with the other ranks. One that asks for one GPU does not.
func (r Request) slurmRank(c Candidates, all []placement.GPU) string {
	rank := slurmjob.Rank()
	if rank == "" {
		return ""
	}
	allocation, _ := visible(all)
	narrowed := len(c.GPUs) < len(allocation.GPUs)
	countsAll := r.Count > 1 && r.Count == len(allocation.GPUs)
	takesAll := r.Count == All || countsAll
	if narrowed || !takesAll {
		return ""
	}
	return rank
}
