package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/devices"
	"github.com/gpurun/gpurun/internal/sys/slurmconf"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/placement"
)

// resolve returns the job's GPUs among those that the driver shows. UUIDs from
// Slurm come first, then the administrator's map, then Slurm's configuration.
func (h Hook) resolve(shown []placement.GPU) ([]placement.GPU, error) {
	if isUUID(h.Job.Visible) {
		return byUUIDs(shown, strings.Split(h.Job.Visible, ","))
	}
	numbers := strings.Split(h.Job.GPUs, ",")
	if len(h.GPUMap) > 0 {
		return byNumbers(shown, h.GPUMap, numbers)
	}
	// A confined hook can open only the job's cards, yet its numbers count all.
	open := slices.DeleteFunc(slices.Clone(shown), func(g placement.GPU) bool { return g.Fault == placement.Forbidden })
	if len(open) == len(numbers) && h.confined() {
		return open, nil
	}
	order, err := Order(shown, h.ConfPath, h.Job.Node)
	if err != nil {
		return nil, fmt.Errorf("%w; give --gpu-map", err)
	}
	return byNumbers(shown, order, numbers)
}

// confined reports whether the hook runs under the job's own device rules, as
// PrologFlags=RunInJob has it.
func (h Hook) confined() bool {
	conf, _ := slurmconf.Read(h.ConfPath)
	inJob := h.Job.has(h.cgroup) || conf.Has("PrologFlags", "RunInJob")
	return inJob && h.cgroup.Confinement(h.ConfPath) == slurmjob.Confined
}

// byNumbers takes Slurm's numbers as positions in order.
func byNumbers(shown []placement.GPU, order, numbers []string) ([]placement.GPU, error) {
	var uuids []string
	for _, number := range numbers {
		n, err := strconv.ParseUint(number, 10, 16)
		if err != nil || int(n) >= len(order) {
			return nil, fmt.Errorf("the node's %d GPUs do not include Slurm's number %q", len(order), number)
		}
		if order[n] == "" {
			return nil, fmt.Errorf("the card that is Slurm's GPU %d does not answer", n)
		}
		uuids = append(uuids, order[n])
	}
	return byUUIDs(shown, uuids)
}

func byUUIDs(shown []placement.GPU, uuids []string) (found []placement.GPU, err error) {
	for _, uuid := range uuids {
		match := devices.Visible(shown, uuid)
		if !isUUID(uuid) || len(match) != 1 {
			return nil, fmt.Errorf("the driver does not show exactly one GPU %s", uuid)
		}
		found = append(found, match[0])
	}
	return found, nil
}

func isUUID(s string) bool { return strings.HasPrefix(s, "GPU-") || strings.HasPrefix(s, "MIG-") }

// ParseMap reads the value of --gpu-map.
func ParseMap(list string) ([]string, error) {
	if list == "" {
		return nil, nil
	}
	uuids := strings.Split(list, ",")
	for i, uuid := range uuids {
		if !isUUID(uuid) || slices.Contains(uuids[:i], uuid) {
			return nil, fmt.Errorf("%q is not a new UUID; list each GPU's once, in Slurm's order", uuid)
		}
	}
	return uuids, nil
}
