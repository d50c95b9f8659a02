package driver

import (
	"math"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	// trace is less memory than any CUDA context takes.
	trace = 16 * text.MiB
	// largestDesktop separates a browser or a compositor that also computes
	// from a simulator that also draws.
	largestDesktop = 2 * text.GiB
	// mpsServer is nvidia-cuda-mps-server, as the kernel cuts it.
	mpsServer = "nvidia-cuda-mps"
)

// empty reports whether a card has too little in use for anything to run on it.
func empty(g placement.GPU) bool { return g.Used >= 0 && g.Used < trace && !g.Unified }

// unlisted is the memory that the processes read so far do not explain.
func unlisted(g *placement.GPU) int64 {
	return g.Used - g.Held(func(placement.Process) bool { return true })
}

// readUse reads memory and processes so that they agree. A job that allocated
// between the two would otherwise be counted twice, or not at all.
func (c *card) readUse(u *unit, g *placement.GPU, depth Depth) {
	if c.readMemory(u, g); depth == Brief && empty(*g) {
		g.Listed = c.lib.unlisted == ""
		return
	}
	for range 3 {
		before := g.Used
		c.readProcesses(u, g, depth)
		if rest := unlisted(g); g.Fault != "" || g.Unified || rest >= 0 && rest < trace {
			return
		}
		if c.readMemory(u, g); g.Used == before || g.Used == unknown {
			return
		}
	}
	// It will not hold still, so lean to the side of less free.
	if excess := -unlisted(g); excess > 0 {
		g.Used, g.Free = g.Used+min(excess, g.Free), max(0, g.Free-excess)
	}
}

func (c *card) readMemory(u *unit, g *placement.GPU) {
	var total, free, used uint64
	ret := nvml.ERROR_FUNCTION_NOT_FOUND
	// Idle cards have been seen at up to 256 MB.
	g.Overhead = 300 * text.MiB
	if c.lib.has("nvmlDeviceGetMemoryInfo_v2") {
		var m nvml.Memory_v2
		m, ret = u.device.GetMemoryInfo_v2()
		total, free, used = m.Total, m.Free, m.Used
	}
	if ret != nvml.SUCCESS && c.lib.has("nvmlDeviceGetMemoryInfo") {
		var m nvml.Memory
		m, ret = u.device.GetMemoryInfo()
		total, free, used = m.Total, m.Free, m.Used
		// Here "used" includes what the driver keeps: up to 2.3% has been seen.
		g.Overhead = max(g.Overhead, int64(total/40))
	}
	if c.lib.wsl {
		g.Overhead += largestDesktop // Windows' own, which is never listed
	}

	g.Total, g.Free, g.Used = unknown, unknown, unknown
	switch {
	case ret == nvml.SUCCESS && total > 0 && total < 1<<50 && free <= total && used <= total:
		g.Total, g.Free, g.Used = int64(total), int64(free), int64(used)
	case (ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.SUCCESS && total == 0) && c.integrated(u):
		if total, available, ok := proc.HostMemory(); ok {
			g.Unified, g.Total, g.Free, g.Used = true, total, available, total-available
		}
	default:
		g.Fault = lastingFault(ret)
	}
}

// integrated tells a GPU that shares the host's memory from a virtual one that
// merely withholds its figures.
func (c *card) integrated(u *unit) bool {
	if u.identity.MIG != nil {
		return false
	}
	if c.lib.has("nvmlDeviceGetVirtualizationMode") {
		mode, ret := u.device.GetVirtualizationMode()
		return ret != nvml.SUCCESS || mode != nvml.GPU_VIRTUALIZATION_MODE_VGPU
	}
	return true
}

type lister func() ([]nvml.ProcessInfo, nvml.Return)

// list survives the answers on which go-nvml panics.
func (c *card) list(symbol string, call lister) (entries []nvml.ProcessInfo, ret nvml.Return) {
	if c.lib.unlisted != "" || !c.lib.has(symbol) && !c.lib.has(symbol+"_v2") && !c.lib.has(symbol+"_v3") {
		return nil, nvml.ERROR_NOT_SUPPORTED
	}
	defer func() {
		if recover() != nil {
			entries, ret = nil, nvml.ERROR_NOT_SUPPORTED
		}
	}()
	return call()
}

func (c *card) readProcesses(u *unit, g *placement.GPU, depth Depth) {
	g.Processes = nil
	compute, ret := c.list("nvmlDeviceGetComputeRunningProcesses", u.device.GetComputeRunningProcesses)
	if g.Listed = ret == nvml.SUCCESS; !g.Listed {
		if g.Fault == "" {
			g.Fault = lastingFault(ret)
		}
		return
	}
	merge(g, compute, false)
	// The graphics list also shows which compute processes are the desktop's.
	if depth == Full || depth == Normal && len(compute) > 0 || g.Used == unknown || g.Unified || unlisted(g) >= trace {
		graphics, _ := c.list("nvmlDeviceGetGraphicsRunningProcesses", u.device.GetGraphicsRunningProcesses)
		merge(g, graphics, true)
	}
	served := false
	for i, p := range g.Processes {
		if s, err := proc.ReadStat(p.PID); err == nil && strings.HasPrefix(s.Name, mpsServer) {
			g.Processes[i].Resident, served = true, true
		}
	}
	if depth == Full || served || unlisted(g) >= trace {
		clients, _ := c.list("nvmlDeviceGetMPSComputeRunningProcesses", u.device.GetMPSComputeRunningProcesses)
		merge(g, clients, false)
		served = served || len(clients) > 0
	}
	if served {
		c.lib.sawMPS.Store(true)
	}
}

// merge adds a list. One PID may be in several, with the same memory in each.
func merge(g *placement.GPU, entries []nvml.ProcessInfo, graphics bool) {
	for _, e := range entries {
		// Given to kill, 0 and 4294967295 would mean a group and everything.
		if e.Pid == 0 || e.Pid > proc.MaxPID {
			continue
		}
		// In containers, drivers up to 560 give 0 for every process.
		bytes := int64(unknown)
		if e.UsedGpuMemory > 0 && e.UsedGpuMemory < math.MaxInt64>>13 {
			bytes = int64(e.UsedGpuMemory)
		}
		i := slices.IndexFunc(g.Processes, func(p placement.Process) bool { return p.PID == int(e.Pid) })
		if i < 0 {
			g.Processes = append(g.Processes, placement.Process{PID: int(e.Pid), Bytes: bytes, Resident: graphics})
			continue
		}
		p := &g.Processes[i]
		p.Bytes = max(p.Bytes, bytes)
		p.Resident = p.Resident || graphics && p.Bytes < largestDesktop
	}
}
