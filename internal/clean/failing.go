package clean

import (
	"context"
	"fmt"
	"os"

	"github.com/gpurun/gpurun/internal/devices"
	"github.com/gpurun/gpurun/internal/health"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/placement"
)

// Unmark clears the marks on a list of GPUs, and returns those that had any. Root clears
// everybody's, and others only those that bind nobody else.
func Unmark(ctx context.Context, o Options, list string, dryRun bool) (cleared []placement.GPU, _ error) {
	m := machine.Open(machine.Config{DriverTimeout: o.DriverTimeout})
	defer m.Close()
	s, err := m.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	gpus, err := devices.Select(s.GPUs, list)
	if err != nil {
		return nil, fmt.Errorf("--failing: %w", err)
	}
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	all, err := book.ReadHealth()
	if err != nil {
		return nil, err
	}
	user := os.Geteuid()
	var change health.Change
	for _, g := range gpus {
		reports := all.On(g.UUID)
		if user != 0 {
			reports = reports.For(user)
		}
		if user != 0 && len(reports.Where(func(r health.Report) bool { return r.ForAll })) > 0 {
			return nil, fmt.Errorf("GPU %s is failing for all users, so only root or a job's success there can clear that", g.Label())
		}
		if len(reports.Marks()) > 0 {
			cleared = append(cleared, g)
		}
		change.Remove = append(change.Remove, reports...)
	}
	if dryRun {
		return cleared, nil
	}
	return cleared, book.ChangeHealth(change)
}
