package driver

import (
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
	// busy is held while the card is being read, so that calls do not pile up
	// behind a stuck one.
	busy  chan struct{}
	stuck atomic.Bool
	// identified is nil until the card has answered.
	identified atomic.Pointer[[]*unit]
}

func newCard(lib *library, index int) *card {
	return &card{lib: lib, index: index, busy: make(chan struct{}, 1)}
}

// units is nil until the card has answered, and never changes afterwards.
func (c *card) units() []*unit {
	if units := c.identified.Load(); units != nil {
		return *units
	}
	return nil
}

func (c *card) has(uuid string) bool {
	return slices.ContainsFunc(c.units(), func(u *unit) bool { return u.identity.UUID == uuid })
}

func (c *card) read(q Query) (gpus []placement.GPU) {
	if !c.tryLock() {
		return c.failed(placement.Silent)
	}
	defer c.unlock()
	if c.units() == nil {
		units, fault := c.identify()
		if fault != "" {
			return c.failed(fault)
		}
		c.identified.Store(&units)
	}
	for _, u := range c.units() {
		g := u.read(q.Depth, q.Only != nil || c.inFocus(u, q.Focus))
		if q.Work && slices.Contains(q.Focus, g.UUID) {
			g.Work = u.readWork(g)
		}
		gpus = append(gpus, g)
	}
	return gpus
}

// inFocus reports whether u is in focus, or shares its memory with a unit that is.
func (c *card) inFocus(u *unit, focus []string) bool {
	return slices.ContainsFunc(c.units(), func(other *unit) bool {
		return slices.Contains(focus, other.identity.UUID) && other.identity.SharesMemory(u.identity)
	})
}

// tryLock waits a little for an earlier query, unless that has been in vain before.
func (c *card) tryLock() bool {
	select {
	case c.busy <- struct{}{}:
		return true
	default:
	}
	if c.stuck.Load() {
		return false
	}
	select {
	case c.busy <- struct{}{}:
		return true
	case <-time.After(shortWait):
		c.stuck.Store(true)
		return false
	}
}

func (c *card) unlock() {
	c.stuck.Store(false)
	<-c.busy
}

func (c *card) blank() placement.GPU {
	return placement.GPU{Index: c.index, Bus: unknown, Minor: unknown, Total: unknown, Free: unknown, Used: unknown, Utilization: unknown, ECCErrors: unknown}
}

// failed returns what is known of the card without asking, with a fault.
func (c *card) failed(fault placement.Fault) (gpus []placement.GPU) {
	for _, u := range c.units() {
		gpus = append(gpus, u.identity)
	}
	if gpus == nil {
		gpus = append(gpus, c.blank())
	}
	for i := range gpus {
		gpus[i].Fault = fault
	}
	return gpus
}

func (c *card) identify() ([]*unit, placement.Fault) {
	device, ret := c.lib.DeviceGetHandleByIndex(c.index)
	if ret != nvml.SUCCESS {
		return nil, faultOf(ret)
	}
	uuid, ret := device.GetUUID()
	if ret != nvml.SUCCESS {
		return nil, faultOf(ret)
	}
	if !wellFormed(uuid) {
		return nil, "has a malformed UUID"
	}
	whole := &unit{lib: c.lib, device: device, card: device, identity: c.blank()}
	whole.identity.UUID = uuid
	whole.identity.Bus, whole.model = c.readPCI(device)
	if !c.inMIGMode(device) {
		return []*unit{whole}, ""
	}
	units := instances(whole)
	if len(units) == 0 {
		return nil, "is in MIG mode and has no instance"
	}
	return units, ""
}

// wellFormed keeps anything that a shell would act on out of the export lines.
func wellFormed(uuid string) bool {
	return uuid != "" && strings.Trim(uuid, "0123456789abcdefABCDEFGPUMI-/") == ""
}

// readPCI returns the card's address and model, which only serve to compare cards.
func (c *card) readPCI(device nvml.Device) (bus int64, m model) {
	if len(c.lib.cards) == 1 || !c.lib.has("nvmlDeviceGetPciInfo_v3") {
		return unknown, model{}
	}
	pci, ret := device.GetPciInfo()
	if ret != nvml.SUCCESS {
		return unknown, model{}
	}
	bus = int64(pci.Domain)<<16 | int64(pci.Bus)<<8 | int64(pci.Device)
	return bus, model{pci.PciDeviceId, pci.PciSubSystemId}
}

func (c *card) inMIGMode(device nvml.Device) bool {
	if !c.lib.has("nvmlDeviceGetMigMode") {
		return false
	}
	mode, _, ret := device.GetMigMode()
	return ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
}

// instances returns the compute instances of a card in MIG mode.
func instances(whole *unit) (units []*unit) {
	slots, _ := whole.card.GetMaxMigDeviceCount()
	for slot := range slots {
		// Empty slots may lie between full ones.
		device, ret := whole.card.GetMigDeviceHandleByIndex(slot)
		if ret != nvml.SUCCESS {
			continue
		}
		mig := placement.MIG{CardUUID: whole.identity.UUID, Number: len(units)}
		mig.GPUInstance, _ = device.GetGpuInstanceId()
		mig.ComputeInstance, _ = device.GetComputeInstanceId()
		uuid, _ := device.GetUUID()
		// Before driver 470 an instance has no UUID of its own.
		if !strings.HasPrefix(uuid, "MIG-") || !wellFormed(uuid) {
			uuid = fmt.Sprintf("MIG-%s/%d/%d", mig.CardUUID, mig.GPUInstance, mig.ComputeInstance)
		}
		identity := whole.identity
		identity.UUID, identity.MIG = uuid, &mig
		units = append(units, &unit{lib: whole.lib, device: device, card: whole.card, identity: identity})
	}
	return units
}
