package driver

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpurun/gpurun/placement"
)

const unknown = placement.Unknown

// A card is one of the driver's devices.
type card struct {
	lib   *library
	index int
	// turn is held while the card is being read, so that calls do not pile up
	// behind a stuck one.
	turn  chan struct{}
	stuck atomic.Bool
	// units is nil until the card has been identified.
	units atomic.Pointer[[]*unit]
}

// A unit is what a job can be given: the whole card, or a MIG instance.
type unit struct {
	device   nvml.Device
	identity placement.GPU // never changes

	// These belong to whoever has the card's turn.
	name string
	last placement.GPU
}

func newCard(lib *library, index int) *card {
	return &card{lib: lib, index: index, turn: make(chan struct{}, 1)}
}

func (c *card) identified() bool { return c.units.Load() != nil }

func (c *card) hasAny(uuids []string) bool {
	units := c.units.Load()
	return units != nil && slices.ContainsFunc(*units, func(u *unit) bool { return slices.Contains(uuids, u.identity.UUID) })
}

func (c *card) blank() placement.GPU {
	return placement.GPU{Index: c.index, Bus: unknown, Minor: unknown, Total: unknown, Free: unknown, Used: unknown, Utilization: unknown}
}

func (c *card) failed(fault placement.Fault) []placement.GPU {
	gpus := []placement.GPU{c.blank()}
	if units := c.units.Load(); units != nil {
		gpus = nil
		for _, u := range *units {
			gpus = append(gpus, u.identity)
		}
	}
	for i := range gpus {
		gpus[i].Fault = fault
	}
	return gpus
}

func (c *card) takeTurn() bool {
	select {
	case c.turn <- struct{}{}:
		return true
	default:
	}
	if !c.stuck.Load() {
		select {
		case c.turn <- struct{}{}:
			return true
		case <-time.After(sidePatience):
			c.stuck.Store(true)
		}
	}
	return false
}

func (c *card) read(q Query) []placement.GPU {
	if !c.takeTurn() {
		return c.failed(placement.Silent)
	}
	defer func() { c.stuck.Store(false); <-c.turn }()
	if !c.identified() {
		if fault := c.identify(); fault != "" {
			return c.failed(fault)
		}
	}
	var gpus []placement.GPU
	for _, u := range *c.units.Load() {
		gpus = append(gpus, c.readUnit(u, q))
	}
	return gpus
}

func faultOf(ret nvml.Return) placement.Fault {
	switch ret {
	case nvml.SUCCESS:
		return ""
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_UNKNOWN:
		return placement.Lost
	case nvml.ERROR_RESET_REQUIRED:
		return placement.NeedsReset
	case nvml.ERROR_NO_PERMISSION:
		return placement.Forbidden
	case nvml.ERROR_INSUFFICIENT_POWER:
		return "lacks power"
	}
	return placement.Fault(fmt.Sprintf("fails with NVML error %d", ret))
}

// lastingFault is faultOf for an optional figure, which a card may refuse.
func lastingFault(ret nvml.Return) placement.Fault {
	if ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_NO_PERMISSION || ret == nvml.ERROR_FUNCTION_NOT_FOUND {
		return ""
	}
	return faultOf(ret)
}

func (c *card) identify() placement.Fault {
	device, ret := c.lib.DeviceGetHandleByIndex(c.index)
	if ret != nvml.SUCCESS {
		return faultOf(ret)
	}
	g := c.blank()
	if g.UUID, ret = device.GetUUID(); ret != nvml.SUCCESS {
		return faultOf(ret)
	}
	if !plain(g.UUID) {
		return "has a malformed UUID"
	}
	if len(c.lib.cards) > 1 && c.lib.has("nvmlDeviceGetPciInfo_v3") {
		if pci, ret := device.GetPciInfo(); ret == nvml.SUCCESS {
			g.Bus = int64(pci.Domain)<<16 | int64(pci.Bus)<<8 | int64(pci.Device)
		}
	}
	units := []*unit{{device: device, identity: g}}
	if c.lib.has("nvmlDeviceGetMigMode") {
		if mode, _, ret := device.GetMigMode(); ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE {
			if units = instances(device, g); len(units) == 0 {
				return "is in MIG mode and has no instance"
			}
		}
	}
	c.units.Store(&units)
	return ""
}

// plain keeps anything that a shell would act on out of the export lines.
func plain(uuid string) bool {
	return uuid != "" && strings.Trim(uuid, "0123456789abcdefABCDEFGPUMI-/") == ""
}

func instances(device nvml.Device, whole placement.GPU) (units []*unit) {
	slots, _ := device.GetMaxMigDeviceCount()
	for slot := range slots {
		// Empty slots may lie between full ones.
		instance, ret := device.GetMigDeviceHandleByIndex(slot)
		if ret != nvml.SUCCESS {
			continue
		}
		g := whole
		g.MIG = &placement.MIG{CardUUID: whole.UUID, Number: len(units)}
		g.MIG.GPUInstance, _ = instance.GetGpuInstanceId()
		g.MIG.ComputeInstance, _ = instance.GetComputeInstanceId()
		// Before driver 470 an instance has no UUID of its own.
		if g.UUID, _ = instance.GetUUID(); !strings.HasPrefix(g.UUID, "MIG-") || !plain(g.UUID) {
			g.UUID = fmt.Sprintf("MIG-%s/%d/%d", whole.UUID, g.MIG.GPUInstance, g.MIG.ComputeInstance)
		}
		units = append(units, &unit{device: instance, identity: g})
	}
	return units
}

func (c *card) readUnit(u *unit, q Query) placement.GPU {
	g := u.identity
	focused := slices.Contains(q.Focus, g.UUID)
	switch {
	case q.Depth == Health:
	case (q.Depth == Use || q.Depth == Sample) && !focused:
		if c.readMemory(u, &g); g.Used == u.last.Used && u.last.Listed && !g.Unified {
			g.Processes, g.Listed = u.last.Processes, true
		} else if !empty(g) {
			c.readProcesses(u, &g, Brief)
		}
	default:
		c.readUse(u, &g, q.Depth)
		if q.Depth != Full && empty(g) && len(g.Processes) == 0 {
			g.Utilization = 0
		} else if q.Depth != Use && g.MIG == nil && c.lib.has("nvmlDeviceGetUtilizationRates") {
			if rates, ret := u.device.GetUtilizationRates(); ret == nvml.SUCCESS && rates.Gpu <= 100 {
				g.Utilization = int(rates.Gpu)
			}
		}
	}
	if g.Fault == "" && (q.Depth == Normal || q.Depth == Full || q.Depth == Health) {
		c.readHealth(u, &g)
	}
	if q.Depth == Full && c.lib.has("nvmlDeviceGetMinorNumber") {
		if minor, ret := u.device.GetMinorNumber(); ret == nvml.SUCCESS {
			g.Minor = minor
		}
	}
	if g.Name = u.name; q.Depth != Health {
		u.last = g
	}
	return g
}

func (c *card) readHealth(u *unit, g *placement.GPU) {
	if u.name == "" && c.lib.has("nvmlDeviceGetName") {
		u.name, _ = u.device.GetName()
	}
	if strings.HasSuffix(u.name, "DGX Display") {
		g.Fault = "only drives the display"
	}
	if g.MIG != nil {
		return
	}
	if c.lib.has("nvmlDeviceGetComputeMode") {
		mode, ret := u.device.GetComputeMode()
		g.OneProcess = ret == nvml.SUCCESS && mode == nvml.COMPUTEMODE_EXCLUSIVE_PROCESS && !c.lib.sawMPS.Load()
		if ret == nvml.SUCCESS && mode == nvml.COMPUTEMODE_PROHIBITED {
			g.Fault = placement.NoCompute
		}
	}
	if c.lib.has("nvmlDeviceGetFieldValues") {
		const recoveryAction = 230
		field := []nvml.FieldValue{{FieldId: recoveryAction}}
		if u.device.GetFieldValues(field) == nvml.SUCCESS && field[0].NvmlReturn == 0 && binary.NativeEndian.Uint32(field[0].Value[:]) != 0 {
			g.Fault = placement.NeedsReset
		}
	}
}
