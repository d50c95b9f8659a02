package driver

import (
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/placement"
)

// A unit is what a job can be given: a whole card, or a MIG instance.
type unit struct {
	lib          *library
	device, card nvml.Device   // the same, except for an instance
	identity     placement.GPU // never changes
	model        model         // zero for an instance

	// These belong to whoever has locked the card.
	name      string
	numa      bool
	askedNUMA bool
	last      placement.GPU
	marks     workMarks
}

func (u *unit) read(depth Depth, inFocus bool) placement.GPU {
	g := u.identity
	u.readMemory(&g)
	switch {
	case depth == Sample && !inFocus:
		u.readIfChanged(&g)
	case depth == Normal && !inFocus && u.seemsUnused(g):
		g.Listed, g.Utilization = true, 0
	default:
		u.readUntilStable(&g, depth)
		g.Utilization = u.utilization(g, depth)
	}
	if depth != Sample && g.Fault == "" {
		u.readHealth(&g)
	}
	if depth == Full {
		g.Minor = u.minor()
	}
	// That the memory is a NUMA node matters only if some of it has no owner.
	if depth == Full || unlisted(g) >= trace {
		u.askNUMA()
	}
	g.Name, g.NUMA = u.name, u.numa
	u.last = g
	return g
}

// seemsUnused reports whether the lists can be taken for empty without reading them.
func (u *unit) seemsUnused(g placement.GPU) bool {
	return empty(g) && len(u.last.Processes) == 0 && u.lib.unlisted == ""
}

// readIfChanged reads the processes only if the memory has changed.
func (u *unit) readIfChanged(g *placement.GPU) {
	unchanged := g.Used == u.last.Used && u.last.Listed && !g.Unified
	switch {
	case unchanged:
		g.Processes, g.Listed = u.last.Processes, true
	case !empty(*g):
		u.readProcesses(g, Sample)
	}
}

// readUntilStable reads the processes, and the memory again, until they agree. A
// job that allocated between the two would otherwise be counted twice, or not at all.
func (u *unit) readUntilStable(g *placement.GPU, depth Depth) {
	for range 3 {
		u.readProcesses(g, depth)
		rest := unlisted(*g)
		agree := rest >= 0 && rest < trace
		if agree || g.Fault != "" || g.Unified {
			return
		}
		before := g.Used
		u.readMemory(g)
		if g.Used == before || g.Used == unknown {
			return
		}
	}
	// It will not hold still, so lean to the side of less free.
	excess := min(max(0, -unlisted(*g)), g.Free)
	g.Used += excess
	g.Free -= excess
}

// utilization is that of the kernels, or of a video engine if that is busier.
func (u *unit) utilization(g placement.GPU, depth Depth) int {
	nothingRuns := empty(g) && len(g.Processes) == 0
	if nothingRuns && depth != Full {
		return 0
	}
	if g.MIG != nil || !u.lib.has("nvmlDeviceGetUtilizationRates") {
		return unknown
	}
	rates, ret := u.device.GetUtilizationRates()
	if ret != nvml.SUCCESS || rates.Gpu > 100 {
		return unknown
	}
	if rates.Gpu == 100 || nothingRuns {
		return int(rates.Gpu)
	}
	return max(int(rates.Gpu), u.busiestEngine())
}

func (u *unit) minor() int {
	if !u.lib.has("nvmlDeviceGetMinorNumber") {
		return unknown
	}
	minor, ret := u.card.GetMinorNumber()
	if ret != nvml.SUCCESS {
		return unknown
	}
	return minor
}

func (u *unit) readHealth(g *placement.GPU) {
	if u.name == "" {
		u.name = u.lib.names.lookUp(u.model, u.readName)
	}
	mode := u.computeMode()
	// Under MPS the exclusive mode binds the server, and not its clients.
	g.OneProcess = mode == nvml.COMPUTEMODE_EXCLUSIVE_PROCESS && !u.lib.sawMPS.Load()
	needsReset, eccErrors := u.healthFigures()
	g.ECCErrors = eccErrors
	switch {
	case needsReset:
		g.Fault = placement.NeedsReset
	case mode == nvml.COMPUTEMODE_PROHIBITED:
		g.Fault = placement.NoCompute
	case strings.HasSuffix(u.name, "DGX Display"):
		g.Fault = "only drives the display"
	}
}

func (u *unit) readName() (name string) {
	if u.lib.has("nvmlDeviceGetName") {
		name, _ = u.device.GetName()
	}
	return name
}

func (u *unit) computeMode() nvml.ComputeMode {
	if u.identity.MIG != nil || !u.lib.has("nvmlDeviceGetComputeMode") {
		return nvml.COMPUTEMODE_DEFAULT
	}
	mode, ret := u.device.GetComputeMode()
	if ret != nvml.SUCCESS {
		return nvml.COMPUTEMODE_DEFAULT
	}
	return mode
}
