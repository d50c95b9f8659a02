package driver

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	// trace is less memory than any CUDA context takes.
	trace = 16 * text.MiB
	// idleUse is the most that an idle card has in use: 256 MB has been seen.
	idleUse = 300 * text.MiB
	// largestCard is beyond any real one. Some drivers answer with all ones.
	largestCard = 1 << 50
)

// empty reports whether a card has too little in use for anything to run on it.
func empty(g placement.GPU) bool { return g.Used >= 0 && g.Used < trace && !g.Unified }

// unlisted is the memory that the processes read so far do not explain.
func unlisted(g placement.GPU) int64 {
	return g.Used - g.Held(func(placement.Process) bool { return true })
}

func (u *unit) readMemory(g *placement.GPU) {
	m, overhead, ret := u.memoryInfo()
	if u.lib.wsl {
		overhead += largestDesktop // Windows' own, which is never listed
	}
	g.Overhead = overhead
	g.Total, g.Free, g.Used = unknown, unknown, unknown

	answered := ret == nvml.SUCCESS
	plausible := m.Total > 0 && m.Total < largestCard && m.Free <= m.Total && m.Used <= m.Total
	zero := answered && m.Total == 0
	hasNone := zero || ret == nvml.ERROR_NOT_SUPPORTED
	switch {
	case answered && plausible:
		g.Total, g.Free, g.Used = int64(m.Total), int64(m.Free), int64(m.Used)
	case hasNone && u.integrated():
		total, available, ok := proc.HostMemory()
		if ok {
			g.Unified = true
			g.Total, g.Free, g.Used = total, available, total-available
		}
	default:
		g.Fault = faultUnlessRefused(ret)
	}
}

// memoryInfo also says how much of Used may have no owner on an idle card.
func (u *unit) memoryInfo() (m nvml.Memory, overhead int64, ret nvml.Return) {
	ret = nvml.ERROR_FUNCTION_NOT_FOUND
	if u.lib.has("nvmlDeviceGetMemoryInfo_v2") {
		var v2 nvml.Memory_v2
		v2, ret = u.device.GetMemoryInfo_v2()
		m = nvml.Memory{Total: v2.Total, Free: v2.Free, Used: v2.Used}
	}
	if ret == nvml.SUCCESS || !u.lib.has("nvmlDeviceGetMemoryInfo") {
		return m, idleUse, ret
	}
	// In version 1, Used includes what the driver keeps: up to 2.3% has been seen.
	m, ret = u.device.GetMemoryInfo()
	return m, max(idleUse, int64(m.Total/40)), ret
}

// integrated tells a GPU that shares the host's memory from a virtual one that
// merely withholds its figures.
func (u *unit) integrated() bool {
	if u.identity.MIG != nil {
		return false
	}
	if !u.lib.has("nvmlDeviceGetVirtualizationMode") {
		return true
	}
	mode, ret := u.device.GetVirtualizationMode()
	return ret != nvml.SUCCESS || mode != nvml.GPU_VIRTUALIZATION_MODE_VGPU
}

// askNUMA finds out whether the memory is a NUMA node. Only then does the card
// have a node's ID.
func (u *unit) askNUMA() {
	if u.askedNUMA || !u.lib.has("nvmlDeviceGetNumaNodeId") {
		return
	}
	_, ret := u.card.GetNumaNodeId()
	u.numa = ret == nvml.SUCCESS
	u.askedNUMA = faultUnlessRefused(ret) == ""
}
