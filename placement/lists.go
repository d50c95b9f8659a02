package placement

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Visible returns the GPUs that a value of CUDA_VISIBLE_DEVICES leaves, in its
// order and by CUDA's rules: the first bad entry ends the list, and a repeat
// voids it. Numbers are taken in PCI order.
func Visible(gpus []GPU, value string) []GPU {
	// The first entry fixes the kind of all.
	find := byNumber
	if namesUUIDs(value) {
		find = byUUID
	}
	var visible []GPU
	for entry := range strings.SplitSeq(value, ",") {
		found := find(gpus, entry)
		if len(found) == 0 {
			break
		}
		if slices.ContainsFunc(visible, found[0].same) {
			return nil
		}
		visible = append(visible, found...)
	}
	return visible
}

func namesUUIDs(value string) bool {
	return strings.HasPrefix(value, "GPU-") || strings.HasPrefix(value, "MIG-")
}

func (g GPU) same(other GPU) bool { return g.Label() == other.Label() }

// byNumber resolves one of CUDA's numbers, which skip the cards that a device
// cgroup denies.
func byNumber(gpus []GPU, entry string) []GPU {
	var cards []int
	for _, g := range gpus {
		if g.Fault != Forbidden && !slices.Contains(cards, g.Index) {
			cards = append(cards, g.Index)
		}
	}
	n, ok := leadingNumber(entry)
	if !ok || n >= len(cards) {
		return nil
	}
	return filter(gpus, func(g GPU) bool { return g.Index == cards[n] })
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
func byUUID(gpus []GPU, entry string) []GPU {
	found := filter(gpus, func(g GPU) bool { return g.hasUUID(entry) })
	severalCards := slices.ContainsFunc(found, func(g GPU) bool { return g.Index != found[0].Index })
	severalInstances := len(found) > 1 && strings.HasPrefix(entry, "MIG-")
	if severalCards || severalInstances {
		return nil
	}
	return found
}

// hasUUID reports whether entry is the start of g's UUID, or of its card's.
func (g GPU) hasUUID(entry string) bool {
	if rest, oldForm := strings.CutPrefix(entry, "MIG-GPU-"); oldForm {
		card, ids, _ := strings.Cut(rest, "/")
		return g.onCard("GPU-"+card) && ids == fmt.Sprintf("%d/%d", g.MIG.GPUInstance, g.MIG.ComputeInstance)
	}
	if !namesUUIDs(entry) {
		return false
	}
	isJetson := "GPU-"+g.UUID == entry // its UUID lacks the prefix
	return strings.HasPrefix(g.UUID, entry) || g.onCard(entry) || isJetson
}

// onCard reports whether g is a MIG instance of a card whose UUID starts so.
func (g GPU) onCard(prefix string) bool {
	return g.MIG != nil && strings.HasPrefix(g.MIG.CardUUID, prefix)
}

// Select returns the GPUs that a person's list names, in its order. Entries are
// nvidia-smi's numbers, ranges such as 0-3, MIG instances such as 0:1, and
// UUIDs. Unlike Visible it rejects what it cannot resolve.
func Select(gpus []GPU, list string) ([]GPU, error) {
	var selected []GPU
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
			if !slices.ContainsFunc(selected, g.same) {
				selected = append(selected, g)
			}
		}
	}
	return selected, nil
}

func selectEntry(gpus []GPU, entry string) ([]GPU, error) {
	found := filter(gpus, func(g GPU) bool { return g.Label() == entry || g.UUID == entry })
	if len(found) == 0 {
		found = byUUID(gpus, entry)
	}
	if len(found) > 0 {
		return found, nil
	}
	if namesUUIDs(entry) {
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
	if !slices.ContainsFunc(gpus, func(g GPU) bool { return g.Index == int(last) }) {
		return nil, fmt.Errorf("there is no GPU %d; this machine has %s", last, Describe(gpus...))
	}
	return filter(gpus, func(g GPU) bool { return g.Index >= int(first) && g.Index <= int(last) }), nil
}

// IndicesSafe reports whether CUDA, under CUDA_DEVICE_ORDER=PCI_BUS_ID, is sure
// to number the GPUs as nvidia-smi does.
func (s Snapshot) IndicesSafe() bool {
	for i, g := range s.GPUs {
		counted := g.Fault == "" || g.Fault == NoCompute
		if g.UUID == "" || g.MIG != nil || !counted {
			return false
		}
		if i == 0 {
			continue
		}
		previous := s.GPUs[i-1].Bus
		if previous == Unknown || g.Bus <= previous {
			return false
		}
	}
	return !s.MPS
}

// Export returns the value of CUDA_VISIBLE_DEVICES for gpus: their UUIDs, or
// else their indices, which need CUDA_DEVICE_ORDER=PCI_BUS_ID. A MIG instance
// has no index, and the two kinds cannot be mixed.
func Export(gpus []GPU, uuids bool) string {
	uuids = uuids || slices.ContainsFunc(gpus, func(g GPU) bool { return g.MIG != nil })
	entries := make([]string, len(gpus))
	for i, g := range gpus {
		switch {
		case !uuids:
			entries[i] = strconv.Itoa(g.Index)
		case namesUUIDs(g.UUID):
			entries[i] = g.UUID
		default: // Jetson's UUID lacks the prefix
			entries[i] = "GPU-" + g.UUID
		}
	}
	return strings.Join(entries, ",")
}
