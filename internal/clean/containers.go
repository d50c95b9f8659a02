package clean

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/container"
	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/sys/proc"
)

// A leftContainer is what an abandoned job of the caller's left running. Its processes
// are the caller's to end, whichever user they run as.
type leftContainer struct {
	container.Container
	processes []proc.ID
}

func leftContainers(m *machine.Machine) (list []leftContainer) {
	for _, handle := range m.LeftContainers() {
		c, ok := container.FromHandle(handle)
		if !ok {
			continue
		}
		left := leftContainer{Container: c}
		for _, p := range c.Processes() {
			left.processes = append(left.processes, p.ID)
		}
		list = append(list, left)
	}
	return list
}

func (c leftContainer) has(h holding.Holder) bool { return slices.Contains(c.processes, h.ID) }

func (s Survey) inContainer(h holding.Holder) bool {
	return slices.ContainsFunc(s.containers, func(c leftContainer) bool { return c.has(h) })
}

// stopContainers stops those that a chosen process is in, and returns what was in them.
func (s Survey) stopContainers(ctx context.Context, chosen []holding.Holder) (members []holding.Holder, err error) {
	deadline := time.Now().Add(s.options.Grace)
	ending := container.Ending{
		Deadline: func() time.Time {
			if ctx.Err() != nil {
				return time.Time{}
			}
			return deadline
		},
		Holders: func() []int { return container.Listed(s.snapshot) },
		Clients: func() []proc.Stat { return nil },
		Timeout: s.options.Timeout,
	}
	failures := make([]error, len(s.containers))
	var all sync.WaitGroup
	for i, c := range s.containers {
		if !slices.ContainsFunc(chosen, c.has) {
			continue
		}
		members = append(members, holding.Describe(c.processes)...)
		all.Go(func() {
			if doubt := ending.Run(&c.Container).Doubt; doubt != "" {
				failures[i] = fmt.Errorf("%s may still be running: %s", c, doubt)
			}
		})
	}
	all.Wait()
	return members, errors.Join(failures...)
}
