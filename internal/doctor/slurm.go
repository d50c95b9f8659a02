package doctor

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/sys/slurmconf"
	"github.com/gpurun/gpurun/placement"
)

// checkSlurm has nothing to say on a machine without Slurm.
func checkSlurm(s placement.Snapshot) (findings []Finding) {
	conf := slurmconf.Path()
	if conf == "" {
		return nil
	}
	missing, err := slurm.MissingSettings(conf)
	if err != nil {
		return []Finding{warn("slurm", err.Error(), "run this as a user who can read it")}
	}
	for _, setting := range missing {
		findings = append(findings, warn("slurm", "the configuration lacks "+setting, ""))
	}
	if len(missing) == 0 {
		findings = append(findings, ok("slurm", conf+" has the settings that the hooks need"))
	}
	if len(s.GPUs) > 0 {
		findings = append(findings, checkSlurmOrder(s, conf))
	}
	return findings
}

func checkSlurmOrder(s placement.Snapshot, conf string) Finding {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	node := cmp.Or(os.Getenv("SLURMD_NODENAME"), host)
	order, err := slurm.Order(s.GPUs, conf, node)
	if err != nil {
		return warn("slurm", fmt.Sprintf("the GPUs of node %s cannot be mapped: %v", node, err), "the hooks will say 'unverified'; give them --gpu-map")
	}

	labels := make([]string, len(order))
	for i, uuid := range order {
		labels[i] = "?"
		if g, found := s.Find(uuid); found {
			labels[i] = g.Label()
		}
	}
	mapping := fmt.Sprintf("Slurm's GPUs from 0 on are nvidia-smi's %s on node %s", strings.Join(labels, ","), node)
	drivers := placement.UUIDs(s.GPUs)
	switch {
	case slices.Contains(labels, "?"):
		return warn("slurm", mapping, "gres.conf names a device that the driver does not show")
	case !slices.Equal(order, drivers[:min(len(order), len(drivers))]):
		return warn("slurm", mapping, "the hooks follow this, but jobs without ConstrainDevices=yes use the wrong card")
	}
	return ok("slurm", mapping)
}
