package driver

import (
	"cmp"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	// largestDesktop separates a browser or a compositor from a renderer or a
	// simulator. wholeDesktop does so for all of them together.
	largestDesktop = 2 * text.GiB
	wholeDesktop   = 4 * text.GiB
	// mpsServer is nvidia-cuda-mps-server, as the kernel cuts it.
	mpsServer = "nvidia-cuda-mps"
)

// readProcesses reads the list of compute processes, and the other two lists if
// they can tell anything.
func (u *unit) readProcesses(g *placement.GPU, depth Depth) {
	g.Processes = nil
	compute, ret := u.list("nvmlDeviceGetComputeRunningProcesses", u.device.GetComputeRunningProcesses)
	g.Listed = ret == nvml.SUCCESS
	if !g.Listed {
		g.Fault = cmp.Or(g.Fault, faultUnlessRefused(ret))
		return
	}
	g.Processes = merge(nil, compute)

	// The graphics list also shows which compute processes are the desktop's.
	mayBeIdle := depth == Normal && slices.ContainsFunc(compute, small)
	unexplained := g.Used == unknown || g.Unified || unlisted(*g) >= trace
	if depth == Full || mayBeIdle || unexplained {
		graphics, _ := u.list("nvmlDeviceGetGraphicsRunningProcesses", u.device.GetGraphicsRunningProcesses)
		g.Processes = merge(g.Processes, graphics)
		markDesktop(g.Processes, graphics)
	}

	usesMPS := markMPSServers(g.Processes)
	if depth == Full || usesMPS || unlisted(*g) >= trace {
		clients, _ := u.list("nvmlDeviceGetMPSComputeRunningProcesses", u.device.GetMPSComputeRunningProcesses)
		g.Processes = merge(g.Processes, clients)
		usesMPS = usesMPS || len(clients) > 0
	}
	if usesMPS {
		u.lib.sawMPS.Store(true)
	}
}

// list reads one list, less its nonsense.
func (u *unit) list(symbol string, call func() ([]nvml.ProcessInfo, nvml.Return)) (processes []placement.Process, ret nvml.Return) {
	exported := u.lib.has(symbol) || u.lib.has(symbol+"_v2") || u.lib.has(symbol+"_v3")
	if !exported || u.lib.unlisted != "" {
		return nil, nvml.ERROR_NOT_SUPPORTED
	}
	// go-nvml panics if the count does not fit the answer.
	defer func() {
		if recover() != nil {
			processes, ret = nil, nvml.ERROR_NOT_SUPPORTED
		}
	}()
	entries, ret := call()
	for _, e := range entries {
		// Given to kill, 0 and 4294967295 would mean a group and everything.
		if e.Pid == 0 || e.Pid > proc.MaxPID {
			continue
		}
		p := placement.Process{PID: int(e.Pid), Bytes: unknown}
		// In containers, drivers up to 560 give 0 for every process.
		if e.UsedGpuMemory > 0 && e.UsedGpuMemory < largestCard {
			p.Bytes = int64(e.UsedGpuMemory)
		}
		processes = append(processes, p)
	}
	return processes, ret
}

// merge adds a list. One PID may be in several, with the same memory in each.
func merge(processes, list []placement.Process) []placement.Process {
	for _, p := range list {
		i := indexOf(processes, p.PID)
		if i < 0 {
			processes = append(processes, p)
		} else {
			processes[i].Bytes = max(processes[i].Bytes, p.Bytes)
		}
	}
	return processes
}

func indexOf(processes []placement.Process, pid int) int {
	return slices.IndexFunc(processes, func(p placement.Process) bool { return p.PID == pid })
}

func small(p placement.Process) bool { return p.Bytes < largestDesktop }

// markDesktop marks as resident the small processes that draw, smallest first,
// until they are too much for a desktop.
func markDesktop(processes, graphics []placement.Process) {
	slices.SortStableFunc(graphics, func(a, b placement.Process) int { return cmp.Compare(a.Bytes, b.Bytes) })
	var total int64
	for _, drawing := range graphics {
		p := &processes[indexOf(processes, drawing.PID)]
		total += max(0, p.Bytes)
		p.Resident = small(*p) && total < wholeDesktop
	}
}

func markMPSServers(processes []placement.Process) (found bool) {
	for i, p := range processes {
		s, err := proc.ReadStat(p.PID)
		if err == nil && strings.HasPrefix(s.Name, mpsServer) {
			processes[i].Resident = true
			found = true
		}
	}
	return found
}
