package cli

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/placement"
)

const (
	visibleVariable = "CUDA_VISIBLE_DEVICES"
	orderVariable   = "CUDA_DEVICE_ORDER"
	busOrder        = "PCI_BUS_ID"
	jobVariable     = "GPURUN_JOB_ID"
)

func (r *run) cudaVariables() []string {
	// Indices are the default because vLLM and DeepSpeed have crashed on UUIDs.
	uuids := r.ids == "uuid" || r.ids == "auto" && (!r.before.IndicesSafe() || r.target.byUUID)
	return []string{visibleVariable + "=" + placement.Export(r.choice.GPUs, uuids), orderVariable + "=" + busOrder}
}

func (r *run) environment() []string {
	added := append(r.cudaVariables(),
		jobVariable+"="+r.id,
		"GPURUN_JOB_GPU_COUNT="+strconv.Itoa(len(r.choice.GPUs)),
		"GPURUN_JOB_GPU_UUIDS="+strings.Join(placement.UUIDs(r.choice.GPUs), ","),
	)
	nameOf := func(entry string) string { name, _, _ := strings.Cut(entry, "="); return name }
	for _, entry := range []string{"TF_FORCE_GPU_ALLOW_GROWTH=true", "XLA_PYTHON_CLIENT_PREALLOCATE=false"} {
		if _, set := os.LookupEnv(nameOf(entry)); r.noPrealloc && !set {
			added = append(added, entry)
		}
	}
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc(added, func(ours string) bool { return nameOf(ours) == nameOf(entry) })
	})
	return append(inherited, added...)
}
