package slurmjob

import "github.com/gpurun/gpurun/internal/sys/slurmconf"

// A Confinement says whether a process is kept from the GPUs of other jobs.
type Confinement int

// The confinements.
const (
	Unknown Confinement = iota
	Unconfined
	Confined
)

// Confinement is that of a process in c. The kernel shows it under cgroup version
// 1. Version 2 uses a BPF program that only root may list, so there the
// configuration has to say.
func (c Cgroup) Confinement(slurmConf string) Confinement {
	if c.v1 && !c.devices {
		return Unconfined
	}
	// A devices cgroup is made only under ConstrainDevices.
	if c.v1 {
		return Confined
	}
	conf, confErr := slurmconf.Read(slurmConf)
	cgroups, cgroupsErr := slurmconf.ReadBeside(slurmConf, "cgroup.conf")
	switch {
	case confErr != nil || cgroupsErr != nil:
		return Unknown
	case conf.Has("TaskPlugin", "cgroup") && cgroups.Has("ConstrainDevices", "yes"):
		return Confined
	}
	return Unconfined
}
