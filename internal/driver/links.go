package driver

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/placement"
)

// Distances between two GPUs.
const (
	overNVLink = 0
	overPCIe   = 100 // plus the driver's level, from 0 to 50
	farthest   = 200 // nothing is known
)

// links gives the distance of each pair. It asks about a pair only once, since
// that has been seen to take 600 ms.
func (lib *library) links(uuids []string) (links []placement.Link) {
	if len(uuids) == 0 {
		return nil
	}
	lib.linksMu.Lock()
	defer lib.linksMu.Unlock()
	for i, a := range uuids {
		for _, b := range uuids[:i] {
			pair := [2]string{min(a, b), max(a, b)}
			if _, known := lib.distances[pair]; !known {
				lib.distances[pair] = lib.distance(lib.find(a), lib.find(b))
			}
			links = append(links, placement.Link{A: a, B: b, Distance: lib.distances[pair]})
		}
	}
	return links
}

func (lib *library) distance(from, to *card) int {
	if from == nil || to == nil {
		return farthest
	}
	a, b := from.units()[0].device, to.units()[0].device
	if lib.has("nvmlDeviceGetP2PStatus") {
		status, ret := a.GetP2PStatus(b, nvml.P2P_CAPS_INDEX_NVLINK)
		if ret == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
			return overNVLink
		}
	}
	if lib.has("nvmlDeviceGetTopologyCommonAncestor") {
		level, ret := a.GetTopologyCommonAncestor(b)
		if ret == nvml.SUCCESS {
			return overPCIe + int(level)
		}
	}
	return farthest
}
