package totals

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/usage"
	"github.com/gpurun/gpurun/placement"
)

// A GPU is a card as people know it. Only the UUID is its identity: a container or a
// Slurm job has numbers of its own, and a container also a host name.
type GPU struct {
	Label string `json:"gpu"`
	UUID  string `json:"uuid"`
	Host  string `json:"host"`
}

// A Machine names the GPUs that are here now.
type Machine struct {
	Host string
	GPUs []placement.GPU
}

// gpuNames has what the latest run on each GPU called it, by UUID.
type gpuNames map[string]*sighting

type sighting struct {
	GPU
	at time.Time
}

func (names gpuNames) note(run usage.Run) {
	for _, c := range run.Cards {
		s := names[c.UUID]
		if s == nil {
			s = &sighting{GPU: GPU{UUID: strings.Clone(c.UUID)}}
			names[s.UUID] = s
		}
		if run.Start.After(s.at) {
			s.Label, s.Host, s.at = c.Label, run.Host, run.Start
		}
	}
}

// sorted returns the GPUs that were noted, with this machine's names for its own.
func (names gpuNames) sorted(here Machine) []GPU {
	var gpus []GPU
	for s := range maps.Values(names) {
		gpu := s.GPU
		if g, found := (placement.Snapshot{GPUs: here.GPUs}).Find(gpu.UUID); found {
			gpu.Label, gpu.Host = g.Label(), here.Host
		}
		gpus = append(gpus, gpu)
	}
	slices.SortFunc(gpus, func(a, b GPU) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), compareLabels(a.Label, b.Label), cmp.Compare(a.UUID, b.UUID))
	})
	return gpus
}

// compareLabels puts 2 before 2:1, and that before 10.
func compareLabels(a, b string) int {
	cardA, _, _ := strings.Cut(a, ":")
	cardB, _, _ := strings.Cut(b, ":")
	return cmp.Or(cmp.Compare(len(cardA), len(cardB)), cmp.Compare(a, b))
}

// headings returns the shortest names that tell the GPUs apart.
func headings(gpus []GPU) []string {
	const uuidStart = len("GPU-8f6e")
	manyHosts := slices.ContainsFunc(gpus, func(g GPU) bool { return g.Host != gpus[0].Host })
	names := make([]string, len(gpus))
	uses := map[string]int{}
	for i, g := range gpus {
		names[i] = g.Label
		if manyHosts {
			host, _, _ := strings.Cut(g.Host, ".")
			names[i] = host + " " + g.Label
		}
		uses[names[i]]++
	}
	// A card that was replaced had the number of its successor.
	for i, g := range gpus {
		if uses[names[i]] > 1 {
			names[i] += " " + g.UUID[:min(len(g.UUID), uuidStart)]
		}
	}
	return names
}
