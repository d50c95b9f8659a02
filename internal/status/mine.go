package status

import "slices"

// Mine returns the status with only one user's processes and jobs. The figures of
// the GPUs stay the whole machine's.
func (s Status) Mine(uid int) Status {
	othersProcess := func(p Process) bool { return p.uid != uid }
	s.GPUs = slices.Clone(s.GPUs)
	for i, g := range s.GPUs {
		s.GPUs[i].Processes = without(g.Processes, othersProcess)
	}
	s.Leftovers = without(s.Leftovers, othersProcess)
	s.holders = without(s.holders, func(h holder) bool { return h.User != uid })
	s.Jobs = without(s.Jobs, func(j RunningJob) bool { return j.uid != uid })
	s.Queue = without(s.Queue, func(j QueuedJob) bool { return j.uid != uid })
	return s
}

func without[T any](list []T, unwanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), unwanted)
}
