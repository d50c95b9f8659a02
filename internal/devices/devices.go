// Package devices finds the GPUs that a list names: CUDA_VISIBLE_DEVICES, or a person's.
package devices

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/placement"
)

// Visible returns the GPUs that a value of CUDA_VISIBLE_DEVICES leaves, in its
// order and by CUDA's rules: the first bad entry ends the list, and a repeat
// voids it. Numbers are taken in PCI order.
func Visible(gpus []placement.GPU, value string) []placement.GPU {
	// The first entry fixes the kind of all.
	find := byNumber
	if NamesUUIDs(value) {
		find = byUUID
	}
	var visible []placement.GPU
	for entry := range strings.SplitSeq(value, ",") {
		found := find(gpus, entry)
		if len(found) == 0 {
			break
		}
		if Contains(visible, found[0]) {
			return nil
		}
		visible = append(visible, found...)
	}
	return visible
}

// NamesUUIDs reports whether a list, or an entry, begins with a UUID.
func NamesUUIDs(value string) bool {
	return strings.HasPrefix(value, "GPU-") || strings.HasPrefix(value, "MIG-")
}

// Contains goes by labels, since a card that never answered has no UUID.
func Contains(gpus []placement.GPU, g placement.GPU) bool {
	return slices.ContainsFunc(gpus, func(other placement.GPU) bool { return other.Label() == g.Label() })
}

// byNumber resolves one of CUDA's numbers, which skip the cards that a device
// cgroup denies.
func byNumber(gpus []placement.GPU, entry string) []placement.GPU {
	var cards []int
	for _, g := range gpus {
		if g.Fault != placement.Forbidden && !slices.Contains(cards, g.Index) {
			cards = append(cards, g.Index)
		}
	}
	n, ok := leadingNumber(entry)
	if !ok || n >= len(cards) {
		return nil
	}
	return lists.Filter(gpus, func(g placement.GPU) bool { return g.Index == cards[n] })
}

// leadingNumber reads as strtoul does: " +3x" is 3, and "-0" is 0.
func leadingNumber(entry string) (int, bool) {
	entry = strings.TrimSpace(entry)
	digits := entry
	if strings.HasPrefix(entry, "+") || strings.HasPrefix(entry, "-") {
		digits = entry[1:]
	}
	rest := strings.TrimLeft(digits, "0123456789")
	n, err := strconv.Atoi(entry[:len(entry)-len(rest)])
	return n, err == nil && n >= 0
}

// byUUID resolves a UUID, a unique prefix of one, or MIG-GPU-uuid/gi/ci. The
// UUID of a card in MIG mode gives all its instances.
func byUUID(gpus []placement.GPU, entry string) []placement.GPU {
	found := lists.Filter(gpus, func(g placement.GPU) bool { return hasUUID(g, entry) })
	severalCards := slices.ContainsFunc(found, func(g placement.GPU) bool { return g.Index != found[0].Index })
	severalInstances := len(found) > 1 && strings.HasPrefix(entry, "MIG-")
	if severalCards || severalInstances {
		return nil
	}
	return found
}

// hasUUID reports whether entry is the start of g's UUID, or of its card's.
func hasUUID(g placement.GPU, entry string) bool {
	if rest, oldForm := strings.CutPrefix(entry, "MIG-GPU-"); oldForm {
		card, ids, _ := strings.Cut(rest, "/")
		return onCard(g, "GPU-"+card) && ids == fmt.Sprintf("%d/%d", g.MIG.GPUInstance, g.MIG.ComputeInstance)
	}
	if !NamesUUIDs(entry) {
		return false
	}
	isJetson := "GPU-"+g.UUID == entry // its UUID lacks the prefix
	return strings.HasPrefix(g.UUID, entry) || onCard(g, entry) || isJetson
}

// onCard reports whether g is a MIG instance of a card whose UUID starts so.
func onCard(g placement.GPU, prefix string) bool {
	return g.MIG != nil && strings.HasPrefix(g.MIG.CardUUID, prefix)
}

// Select returns the GPUs that a person's list names, in its order. Entries are
// nvidia-smi's numbers, ranges such as 0-3, MIG instances such as 0:1, and
// UUIDs. Unlike Visible it rejects what it cannot resolve.
func Select(gpus []placement.GPU, list string) ([]placement.GPU, error) {
	var selected []placement.GPU
	entries := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	if len(entries) == 0 {
		return nil, fmt.Errorf("%q names no GPU", list)
	}
	for _, entry := range entries {
		found, err := selectEntry(gpus, entry)
		if err != nil {
			return nil, err
		}
		for _, g := range found {
			if !Contains(selected, g) {
				selected = append(selected, g)
			}
		}
	}
	return selected, nil
}

func selectEntry(gpus []placement.GPU, entry string) ([]placement.GPU, error) {
	found := lists.Filter(gpus, func(g placement.GPU) bool { return g.Label() == entry || g.UUID == entry })
	if len(found) == 0 {
		found = byUUID(gpus, entry)
	}
	if len(found) > 0 {
		return found, nil
	}
	if NamesUUIDs(entry) {
		return nil, fmt.Errorf("%q is not the UUID of exactly one GPU; 'nvidia-smi -L' lists them", entry)
	}
	from, to, isRange := strings.Cut(entry, "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.ParseUint(from, 10, 16)
	last, err2 := strconv.ParseUint(to, 10, 16)
	if err1 != nil || err2 != nil || first > last {
		return nil, fmt.Errorf("%q is not a GPU's number, a range such as 0-3, or a UUID", entry)
	}
	if !slices.ContainsFunc(gpus, func(g placement.GPU) bool { return g.Index == int(last) }) {
		return nil, fmt.Errorf("there is no GPU %d; this machine has %s", last, placement.Describe(gpus...))
	}
	return lists.Filter(gpus, func(g placement.GPU) bool { return g.Index >= int(first) && g.Index <= int(last) }), nil
}
