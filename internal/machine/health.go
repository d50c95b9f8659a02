package machine

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/placement"
)

// Recheck reads some cards again, with the figures of their health that a Sample lacks.
func (m *Machine) Recheck(ctx context.Context, gpus []placement.GPU) (placement.Snapshot, error) {
	indices := lists.Map(gpus, func(g placement.GPU) int { return g.Index })
	reading, err := m.read(ctx, driver.Query{Only: indices})
	return reading.Snapshot, err
}

// failingWarnings names the marked candidates that a job was given, or kept off.
func failingWarnings(result queue.Result, c Candidates) (list []Warning) {
	v, given := result.View, placement.UUIDs(result.Choice.GPUs)
	for _, g := range c.GPUs {
		marks := v.Health.On(g.UUID).For(os.Geteuid())
		if len(marks) == 0 || g.Fault != "" {
			continue
		}
		line := fmt.Sprintf("GPU %s, which is failing: a job died of %s", g.Label(), marks[0].Cause)
		switch {
		case slices.Contains(given, g.UUID):
			list = append(list, Warning{Kind: "failing", Text: "trying " + line})
		case v.Now.Before(marks[0].Until()):
			list = append(list, Warning{Kind: "failing", Text: "skipping " + line})
		}
	}
	return list
}
