package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/placement"
)

// resolve returns the job's GPUs. UUIDs from Slurm come first, then the
// administrator's map, then the order that Slurm's configuration implies.
func (j Job) resolve(gpus []placement.GPU, gpuMap []string, confPath string) ([]placement.GPU, error) {
	if isUUID(j.Visible) {
		return byUUIDs(gpus, strings.Split(j.Visible, ","))
	}
	order := gpuMap
	if len(order) == 0 {
		var err error
		if order, err = Order(gpus, confPath, j.Node); err != nil {
			return nil, fmt.Errorf("%w; give --gpu-map", err)
		}
	}
	var uuids []string
	for entry := range strings.SplitSeq(j.GPUs, ",") {
		n, err := strconv.ParseUint(entry, 10, 16)
		if err != nil || int(n) >= len(order) {
			return nil, fmt.Errorf("the node's %d GPUs do not include Slurm's number %q", len(order), entry)
		}
		if order[n] == "" {
			return nil, fmt.Errorf("the card that is Slurm's GPU %d does not answer", n)
		}
		uuids = append(uuids, order[n])
	}
	return byUUIDs(gpus, uuids)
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

func byUUIDs(gpus []placement.GPU, uuids []string) (found []placement.GPU, err error) {
	for _, uuid := range uuids {
		match := placement.Visible(gpus, uuid)
		if !isUUID(uuid) || len(match) != 1 {
			return nil, fmt.Errorf("the driver does not show exactly one GPU %s", uuid)
		}
		found = append(found, match[0])
	}
	return found, nil
}

// Order returns the UUIDs in slurmd's order for a node, or why that is in doubt.
// A card that does not answer has an empty one.
func Order(gpus []placement.GPU, confPath, node string) ([]string, error) {
	if slices.ContainsFunc(gpus, func(g placement.GPU) bool { return g.MIG != nil }) {
		return nil, errors.New("with MIG, Slurm's numbers cannot be matched to instances")
	}
	detect, files, err := gres(confPath, node)
	if err != nil {
		return nil, fmt.Errorf("reading gres.conf: %w", err)
	}
	byMinor := slices.SortedStableFunc(slices.Values(gpus), func(a, b placement.GPU) int { return cmp.Compare(a.Minor, b.Minor) })
	agree := slices.IsSortedFunc(byMinor, func(a, b placement.GPU) int { return cmp.Compare(a.Index, b.Index) })

	ordered := slices.Clone(gpus)
	if len(files) > 0 {
		if ordered, err = byFiles(gpus, files); err != nil {
			return nil, err
		}
	} else if count := managed(confPath, node); count > 0 && count != len(gpus) {
		return nil, fmt.Errorf("slurm.conf gives the node %d GPUs, and the driver shows %d", count, len(gpus))
	}
	silent := slices.ContainsFunc(ordered, func(g placement.GPU) bool { return g.Minor == placement.Unknown })
	switch {
	case detect == "" && len(files) > 0: // as written
	case silent:
		return nil, errors.New("a card does not answer, so the order of the others is unknown")
	case detect == "nvml":
		slices.SortFunc(ordered, func(a, b placement.GPU) int { return cmp.Compare(a.Index, b.Index) })
	// This plugin sorts file names, and may put nvidia10 before nvidia2.
	case detect == "nvidia" && len(gpus) <= 10:
		slices.SortFunc(ordered, func(a, b placement.GPU) int { return cmp.Compare(a.Minor, b.Minor) })
	case detect != "" || !agree:
		return nil, errors.New("gres.conf does not settle the order of the GPUs")
	}
	uuids := make([]string, len(ordered))
	for i, g := range ordered {
		uuids[i] = g.UUID
	}
	return uuids, nil
}

func byFiles(gpus []placement.GPU, files []string) (ordered []placement.GPU, err error) {
	for _, file := range files {
		digits, ok := strings.CutPrefix(filepath.Base(file), "nvidia")
		minor, err := strconv.ParseUint(digits, 10, 16)
		if !ok || err != nil {
			return nil, fmt.Errorf("gres.conf names %s, which is not an NVIDIA card", file)
		}
		g := placement.GPU{Minor: placement.Unknown}
		if at := slices.IndexFunc(gpus, func(g placement.GPU) bool { return g.Minor == int(minor) }); at >= 0 {
			g = gpus[at]
		}
		ordered = append(ordered, g)
	}
	return ordered, nil
}

// gres returns a node's AutoDetect setting and its GPUs' device files.
func gres(confPath, node string) (detect string, files []string, err error) {
	if confPath == "" {
		return "", nil, nil
	}
	lines, err := readConf(filepath.Join(filepath.Dir(confPath), "gres.conf"), 0)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil, nil
	}
	var everywhere, here string
	for _, l := range lines {
		_, scoped := l["nodename"]
		if scoped && !l.names(node) {
			continue
		}
		if scoped {
			here = cmp.Or(l["autodetect"], here)
		} else {
			everywhere = cmp.Or(l["autodetect"], everywhere)
		}
		if strings.EqualFold(l["name"], "gpu") {
			more, err := expand(cmp.Or(l["file"], l["files"], l["multiplefiles"]))
			if err != nil {
				return "", nil, err
			}
			files = append(files, more...)
		}
	}
	if detect = strings.ToLower(cmp.Or(here, everywhere)); detect == "off" {
		detect = ""
	}
	return detect, files, err
}

// managed counts the GPUs in a node's Gres=gpu:a100:4,shard:8, or gives 0.
func managed(confPath, node string) (count int) {
	lines, _ := readConf(confPath, 0)
	fallback := ""
	for _, l := range lines {
		if strings.EqualFold(l["nodename"], "default") {
			fallback = cmp.Or(l["gres"], fallback)
		}
		if !l.names(node) {
			continue
		}
		for item := range strings.SplitSeq(cmp.Or(l["gres"], fallback), ",") {
			item, _, _ = strings.Cut(item, "(")
			if parts := strings.Split(item, ":"); parts[0] == "gpu" {
				n, err := strconv.Atoi(parts[len(parts)-1])
				if err != nil {
					n = 1
				}
				count += n
			}
		}
	}
	return count
}
