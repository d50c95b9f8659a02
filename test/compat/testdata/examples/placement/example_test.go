package placement_test

import (
	"fmt"

	"github.com/gpurun/gpurun/placement"
)

func Example() {
	const gib = 1 << 30
	machine := placement.Snapshot{GPUs: []placement.GPU{
		{Index: 0, UUID: "GPU-a", Total: 24 * gib, Used: 10 * gib, Free: 14 * gib},
		{Index: 1, UUID: "GPU-b", Total: 24 * gib, Free: 24 * gib},
	}}
	// A job has reserved most of GPU 1, and has yet to take it.
	claims := []placement.Claim{{ID: "starting", Shares: []placement.Share{{UUID: "GPU-b", Reserved: 20 * gib}}}}

	choice, err := placement.Choose(machine, claims, placement.Request{Need: placement.Size{Bytes: 6 * gib}, Reserve: true})
	if err != nil {
		panic(err)
	}
	fmt.Println("CUDA_VISIBLE_DEVICES=" + placement.Export(choice.GPUs, false))
	for _, r := range choice.Ratings {
		fmt.Println("GPU", r.GPU.Label(), r.Reason)
	}
	// Output:
	// CUDA_VISIBLE_DEVICES=0
	// GPU 0 has 14 GiB free, 0% busy: chosen
	// GPU 1 has only 4 GiB free (20 GiB more is reserved)
}
