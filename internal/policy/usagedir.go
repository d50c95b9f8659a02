package policy

import (
	"cmp"
	"context"
	"os"
	"sync/atomic"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// watched is the policy that a Watcher last had, or nil.
var watched atomic.Pointer[Policy]

// UsageDir returns the file's usage_dir, or "". It is no rule for a job, so it holds
// inside a Slurm job too: the lab's accounts are in one place. While the file is
// broken, it is the last that a waiter could read.
func UsageDir(ctx context.Context) string {
	dir, _ := slowfs.Within(ctx, patience, func() (string, error) {
		p := read(cmp.Or(os.Getenv(Variable), DefaultPath))
		if last := watched.Load(); p.fault != "" && last != nil && last.Path == p.Path {
			return last.UsageDir, nil
		}
		return p.UsageDir, nil
	})
	return dir
}
