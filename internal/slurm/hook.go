package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/sys/slurmconf"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/placement"
)

// leastPatience is what the driver gets to answer, however short the timeout.
const leastPatience = 2 * time.Second

// A Drain says which results drain the node.
type Drain string

// The settings of --drain.
const (
	DrainNever      Drain = ""
	DrainDirty      Drain = "dirty"
	DrainUnverified Drain = "unverified"
)

// Options are the administrator's settings for a hook.
type Options struct {
	DryRun, Shared bool
	Drain          Drain
	GPUMap         []string
	Grace, Timeout time.Duration
}

// DefaultTimeout keeps the prolog within Slurm's MessageTimeout of 10 s.
func DefaultTimeout(hook string) time.Duration {
	if hook == Prolog {
		return 6 * time.Second
	}
	return 30 * time.Second
}

// A Hook is one run of the prolog or the epilog.
type Hook struct {
	Options
	Name     string
	Job      Job
	ConfPath string

	cgroup slurmjob.Cgroup // the hook's own
}

// NewHook reads the environment that Slurm gave the hook.
func NewHook(name string, o Options) (Hook, error) {
	if name == Epilog && Context() == Prolog {
		return Hook{}, errors.New("slurmd runs this as the prolog, but it says 'epilog'")
	}
	if name == Epilog && os.Getenv("SLURM_SCRIPT_CONTEXT") == "epilog_task" {
		return Hook{}, errors.New("as a TaskEpilog this would end a job that is still running; make it the Epilog")
	}
	job, err := jobFromEnv()
	return Hook{Options: o, Name: name, Job: job, ConfPath: slurmconf.Path(), cgroup: slurmjob.OwnCgroup()}, err
}

// limit is the longest that Run takes.
func (h Hook) limit() time.Duration {
	if h.Name == Prolog {
		return max(h.Timeout, leastPatience) + leastPatience
	}
	return 2*h.Grace + max(h.Timeout, leastPatience) + 2*leastPatience
}

// Run does the hook's work. A panic or an overrun gives Unverified, where Slurm
// would drain the node.
func (h Hook) Run() Report {
	done := make(chan Report, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil {
				done <- unverified(fmt.Sprint("internal error: ", p))
			}
		}()
		done <- h.runOnDriver()
	}()
	select {
	case r := <-done:
		return r
	case <-time.After(h.limit()):
		// The probe ends with this process.
		return unverified("the hook ran out of time")
	}
}

func (h Hook) runOnDriver() Report {
	client := driver.Client{Timeout: h.limit()}
	defer client.Close()
	if h.Job.hasGPUs() {
		_ = client.Start() // beside the search for leftovers; Read reports the error
	}
	return h.work(func(ctx context.Context, focus []string) (placement.Snapshot, error) {
		reading, err := client.Read(ctx, driver.Query{Depth: driver.Full, Focus: focus})
		return reading.Snapshot, err
	})
}

// Drains reports whether a result should drain the node.
func (h Hook) Drains(r Result) bool {
	switch r {
	case Dirty:
		return h.Drain != DrainNever
	case Unverified:
		return h.Drain == DrainUnverified
	}
	return false
}
