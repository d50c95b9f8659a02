package policy

import (
	"cmp"
	"context"
	"os"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// UsageDir returns the file's usage_dir, or "". It is no rule for a job, so it holds
// inside a Slurm job too: the lab's accounts are in one place.
func UsageDir(ctx context.Context) string {
	dir, _ := slowfs.Within(ctx, patience, func() (string, error) {
		return read(cmp.Or(os.Getenv(Variable), DefaultPath)).UsageDir, nil
	})
	return dir
}
