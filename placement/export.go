package placement

import (
	"slices"
	"strconv"
	"strings"
)

// IndicesSafe reports whether CUDA, under CUDA_DEVICE_ORDER=PCI_BUS_ID, is sure
// to number the GPUs as nvidia-smi does.
func (s Snapshot) IndicesSafe() bool {
	for i, g := range s.GPUs {
		counted := g.Fault == "" || g.Fault == NoCompute
		if g.UUID == "" || g.MIG != nil || !counted {
			return false
		}
		if i == 0 {
			continue
		}
		previous := s.GPUs[i-1].Bus
		if previous == Unknown || g.Bus <= previous {
			return false
		}
	}
	return !s.MPS
}

// Export returns the value of CUDA_VISIBLE_DEVICES for gpus: their UUIDs, or
// else their indices, which need CUDA_DEVICE_ORDER=PCI_BUS_ID. A MIG instance
// has no index, and the two kinds cannot be mixed.
func Export(gpus []GPU, uuids bool) string {
	uuids = uuids || slices.ContainsFunc(gpus, func(g GPU) bool { return g.MIG != nil })
	entries := make([]string, len(gpus))
	for i, g := range gpus {
		switch {
		case !uuids:
			entries[i] = strconv.Itoa(g.Index)
		case strings.HasPrefix(g.UUID, "GPU-"), strings.HasPrefix(g.UUID, "MIG-"):
			entries[i] = g.UUID
		default: // Jetson's UUID lacks the prefix
			entries[i] = "GPU-" + g.UUID
		}
	}
	return strings.Join(entries, ",")
}
