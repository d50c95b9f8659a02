package cleanup_test

import (
	"context"
	"fmt"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/placement"
)

func Example() {
	const gib = 1 << 30
	using := func(used int64) placement.Snapshot {
		return placement.Snapshot{GPUs: []placement.GPU{{UUID: "GPU-a", Total: 24 * gib, Used: used, Free: 24*gib - used, Listed: true}}}
	}
	check := cleanup.Check{Before: using(0), GPUs: []string{"GPU-a"}}

	// An empty process list is no proof.
	verdict := check.Judge(using(8 * gib))
	fmt.Println(verdict.Outcome, verdict.Reasons)

	// Verify polls while the driver releases the memory.
	left := int64(8 * gib)
	verdict = check.Verify(context.Background(), time.Minute, func(context.Context) (placement.Snapshot, error) {
		left -= 4 * gib
		return using(left), nil
	})
	fmt.Println(verdict.Outcome)
	// Output:
	// unverified [GPU 0 has 8 GiB more in use than at launch that cannot be tied to any process]
	// freed
}
