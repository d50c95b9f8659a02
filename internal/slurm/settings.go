package slurm

import "github.com/gpurun/gpurun/internal/sys/slurmconf"

// MissingSettings returns the settings that a node with hooks should have and
// lacks, each with its reason.
func MissingSettings(confPath string) (missing []string, err error) {
	conf, err := slurmconf.Read(confPath)
	if err != nil {
		return nil, err
	}
	cgroups, _ := slurmconf.ReadBeside(confPath, "cgroup.conf")
	timesOut := conf.Sets("PrologEpilogTimeout") || conf.Sets("EpilogTimeout")
	// proctrack/cgroup is the default.
	tracksByCgroup := conf.Has("ProctrackType", "cgroup") || !conf.Sets("ProctrackType")

	for _, want := range []struct {
		present bool
		advice  string
	}{
		{conf.Sets("Prolog"), "Prolog=/usr/bin/gpurun, to check a job's GPUs before it starts"},
		{conf.Sets("Epilog"), "Epilog=/usr/bin/gpurun, to end what a job leaves"},
		{impliesAlloc(conf), "PrologFlags=Alloc, so that the prolog runs on every node of a job"},
		{timesOut, "PrologEpilogTimeout=120, so that no hook can hold a node for good"},
		{conf.Has("SchedulerParameters", "nohold_on_prolog_fail"), "SchedulerParameters=nohold_on_prolog_fail, so that a refused job runs elsewhere"},
		{tracksByCgroup, "ProctrackType=proctrack/cgroup, so that no process escapes its job"},
		{conf.Has("TaskPlugin", "cgroup"), "TaskPlugin=task/cgroup, to confine jobs"},
		{cgroups.Has("ConstrainDevices", "yes"), "ConstrainDevices=yes in cgroup.conf, to keep jobs off other GPUs"},
	} {
		if !want.present {
			missing = append(missing, want.advice)
		}
	}
	return missing, nil
}

func impliesAlloc(conf slurmconf.File) bool {
	for _, flag := range []string{"Alloc", "Contain", "X11", "RunInJob", "ForceRequeueOnFail"} {
		if conf.Has("PrologFlags", flag) {
			return true
		}
	}
	return false
}
