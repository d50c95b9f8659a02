package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

func checkDriver(r driver.Reading, took time.Duration) Finding {
	about := fmt.Sprintf("version %s; a first answer takes %d ms", cmp.Or(r.Version, "unknown"), took.Milliseconds())
	if took > time.Second {
		return warn("driver", about, "every launch waits as long; start nvidia-persistenced")
	}
	return ok("driver", about)
}

func checkGPUs(s placement.Snapshot) (findings []Finding) {
	reports := readHealth()
	for _, g := range s.GPUs {
		finding, marks := checkGPU(g), checkMarks(g, reports)
		if finding.Level != OK || len(marks) == 0 {
			findings = append(findings, finding)
		}
		findings = append(findings, marks...)
	}
	usable := func(g placement.GPU) bool { return g.Fault == "" && g.Total != placement.Unknown }
	switch {
	case !slices.ContainsFunc(s.GPUs, usable):
		return append(findings, fail("GPUs", "none is usable", "only --allow-cpu can run a job"))
	case s.IndicesSafe():
		return append(findings, ok("numbers", "jobs get nvidia-smi's indices"))
	}
	return append(findings, warn("numbers", "jobs get UUIDs, since an index could name another GPU here", "some releases of vLLM and DeepSpeed need --ids index"))
}

func checkGPU(g placement.GPU) Finding {
	subject, name := "GPU "+g.Label(), strings.TrimSpace(g.Name+" "+g.UUID)
	switch {
	case g.Fault != "":
		return warn(subject, strings.TrimSpace(name+" "+string(g.Fault)), "no job is placed on it; see nvidia-smi and dmesg")
	case g.Total == placement.Unknown:
		return warn(subject, name+" does not report its memory", "no job is placed on it")
	case g.Unified:
		return warn(subject, name+" shares the host's memory", "jobs are placed by MemAvailable, and their verdict is 'unverified'")
	case g.NUMA:
		return ok(subject, name+", "+text.Bytes(g.Total)+" as a NUMA node: memory with no owner is taken for the kernel's")
	case g.OneProcess:
		return ok(subject, name+", in exclusive compute mode")
	}
	return ok(subject, name+", "+text.Bytes(g.Total))
}

// checkProcesses says whether the driver's lists of processes can be used.
func checkProcesses(r driver.Reading) []Finding {
	const lost = "verdicts go by each card's total; peaks, notes and --max-memory do not work"
	unlisted := func(g placement.GPU) bool { return g.Fault == "" && !g.Listed }
	switch {
	case r.Unlisted != "":
		return []Finding{warn("PIDs", r.Unlisted, lost+"; upgrade the driver")}
	case slices.ContainsFunc(r.GPUs, unlisted):
		return []Finding{warn("PIDs", "a GPU does not list its processes", lost)}
	case r.ForeignPIDs:
		return []Finding{warn("PIDs", "the driver gives the host's PIDs, not this container's", lost+"; use --pid=host or driver 565 or later, though neither helps under gVisor")}
	case proc.InContainer():
		return []Finding{ok("PIDs", "the driver's are this container's; processes outside it are not listed"), checkSizes(r.Snapshot)}
	}
	return []Finding{ok("PIDs", "the driver's are this machine's"), checkSizes(r.Snapshot)}
}

func checkSizes(s placement.Snapshot) Finding {
	var processes []placement.Process
	for _, g := range s.GPUs {
		processes = append(processes, g.Processes...)
	}
	unsized := func(p placement.Process) bool { return p.Bytes == placement.Unknown }
	switch {
	case s.Unsized || slices.ContainsFunc(processes, unsized):
		return warn("memory", "the driver does not say how much each process holds", "peaks, notes and --max-memory do not work, and reservations count in full")
	case len(processes) > 0:
		return ok("memory", "the driver says how much each process holds")
	}
	return Finding{Level: Unchecked, Subject: "memory", Text: "not checked: no process is on a GPU to read a figure for"}
}

// checkVisible says what the caller's CUDA_VISIBLE_DEVICES leaves of the GPUs.
func checkVisible(gpus []placement.GPU) []Finding {
	if len(gpus) == 0 {
		return nil
	}
	c, err := machine.Filter{}.Apply(gpus)
	if refused, known := errors.AsType[*machine.Error](err); known {
		return []Finding{fail("visible", refused.Reason, refused.Hint)}
	}
	value, set := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	left := placement.Describe(c.GPUs...)
	switch {
	case c.Ambiguous:
		return []Finding{warn("visible", c.Limit+" may follow CUDA's own order, as the models differ", "set CUDA_DEVICE_ORDER=PCI_BUS_ID")}
	case c.Limit != "" && slurmjob.Step() == "":
		return []Finding{warn("visible", c.Limit+" leaves only "+left, "unset it to let gpurun choose among all")}
	case set:
		return []Finding{ok("visible", "CUDA_VISIBLE_DEVICES="+value+" leaves "+left)}
	}
	return []Finding{ok("visible", "CUDA_VISIBLE_DEVICES is not set")}
}
