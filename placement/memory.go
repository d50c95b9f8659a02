package placement

import "slices"

// usable returns the card's memory without the part that the driver keeps.
func (g GPU) usable() int64 { return g.Free + g.Used }

// hostManaged reports whether the operating system uses the GPU's memory too.
func (g GPU) hostManaged() bool { return g.Unified || g.NUMA }

// unowned returns the memory in use that no listed process explains.
func (g GPU) unowned() int64 {
	if g.Unified {
		return 0
	}
	return max(0, g.Used-g.Held(func(Process) bool { return true }))
}

// idleUse returns the memory that is in use for no computation, if it is as little
// as on an idle card. Drivers before 510 count their own part in it.
func (g GPU) idleUse() int64 {
	use := g.Used - g.Held(func(p Process) bool { return !p.Resident })
	if use < 0 || use > g.Overhead {
		return 0
	}
	return use
}

// pooled returns g with every process that uses its memory, and the UUIDs of all
// GPUs that have that memory.
func (s Snapshot) pooled(g GPU) (GPU, []string) {
	uuids := []string{g.UUID}
	if g.MIG == nil {
		return g, uuids
	}
	g.Processes = slices.Clone(g.Processes)
	for _, twin := range s.GPUs {
		if twin.UUID == g.UUID || !twin.SharesMemory(g) {
			continue
		}
		uuids = append(uuids, twin.UUID)
		for _, p := range twin.Processes {
			listed := slices.ContainsFunc(g.Processes, func(known Process) bool { return known.PID == p.PID })
			if !listed {
				g.Processes = append(g.Processes, p)
			}
		}
	}
	return g, uuids
}

// Together returns the largest part of gpus that one job can use at once. It
// leaves out faulty GPUs, and MIG instances that CUDA would hide beside the rest.
func (s Snapshot) Together(gpus []GPU) []GPU {
	var together []GPU
	for _, g := range gpus {
		hidden := g.MIG != nil && !s.ManyInstances
		if g.Fault == "" && !hidden && !slices.ContainsFunc(together, g.SharesMemory) {
			together = append(together, g)
		}
	}
	return together
}
