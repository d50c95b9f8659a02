package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/placement"
)

var errUnsettled = errors.New("gres.conf does not settle the order of the GPUs")

// Order returns the UUIDs in slurmd's order for a node, or why that is in doubt.
// A card that does not answer has an empty one.
func Order(gpus []placement.GPU, confPath, node string) ([]string, error) {
	if slices.ContainsFunc(gpus, func(g placement.GPU) bool { return g.MIG != nil }) {
		return nil, errors.New("with MIG, Slurm's numbers cannot be matched to instances")
	}
	gres, err := readNodeGres(confPath, node)
	if err != nil {
		return nil, err
	}
	ordered, err := gres.order(gpus)
	if err != nil {
		return nil, err
	}
	uuids := make([]string, len(ordered))
	for i, g := range ordered {
		uuids[i] = g.UUID
	}
	return uuids, nil
}

func (g nodeGres) order(gpus []placement.GPU) ([]placement.GPU, error) {
	if g.detect == "" && len(g.records) > 0 {
		minors, err := g.merge()
		return withMinors(gpus, minors), err
	}
	managed, err := g.managed(gpus)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(managed, func(g placement.GPU) bool { return g.Minor == placement.Unknown }) {
		return nil, errors.New("a card does not answer, so the order of the others is unknown")
	}

	byIndex := slices.SortedFunc(slices.Values(managed), compareIndices)
	byMinor := slices.SortedFunc(slices.Values(managed), compareMinors)
	ordersAgree := slices.IsSortedFunc(byMinor, compareIndices)
	switch {
	case g.detect == "nvml":
		return byIndex, nil
	// This plugin sorts file names, and may put nvidia10 before nvidia2.
	case g.detect == "nvidia" && len(gpus) <= 10:
		return byMinor, nil
	case g.detect == "" && ordersAgree && len(g.quotas) <= 1:
		return byIndex, nil
	}
	return nil, errUnsettled
}

// managed returns the GPUs that Slurm hands out, in no particular order.
func (g nodeGres) managed(gpus []placement.GPU) ([]placement.GPU, error) {
	minors, err := g.merge()
	if err == nil && len(minors) > 0 {
		return withMinors(gpus, minors), nil
	}
	// AutoDetect makes up for missing files with cards of its own choice.
	switch {
	case g.count() == len(gpus):
		return gpus, nil
	case g.count() > 0:
		return nil, fmt.Errorf("slurm.conf gives the node %d GPUs, and the driver shows %d", g.count(), len(gpus))
	}
	return gpus, err
}

// withMinors gives a GPU with an unknown minor for each that the driver does not show.
func withMinors(gpus []placement.GPU, minors []int) []placement.GPU {
	found := make([]placement.GPU, len(minors))
	for i, minor := range minors {
		found[i].Minor = placement.Unknown
		if at := slices.IndexFunc(gpus, func(g placement.GPU) bool { return g.Minor == minor }); at >= 0 {
			found[i] = gpus[at]
		}
	}
	return found
}

func compareIndices(a, b placement.GPU) int { return cmp.Compare(a.Index, b.Index) }
func compareMinors(a, b placement.GPU) int  { return cmp.Compare(a.Minor, b.Minor) }
