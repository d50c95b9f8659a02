package job

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// A Change has new values for some of a spec's options, as `update` and `requeue` take
// them. What is nil or zero stays as it was.
type Change struct {
	Size      *placement.Size
	LearnSize bool
	Count     *int
	TimeLimit *time.Duration
	// Extends means that TimeLimit is to be added to the limit that holds, which only the
	// job's own gpurun knows.
	Extends    bool
	Retry      *int
	MaxRunning int
	Held       *bool
	// Env are variables, as NAME=value.
	Env []string
}

// Resizes reports whether it has a new --min-free.
func (c Change) Resizes() bool { return c.Size != nil || c.LearnSize }

// Holds reports whether it keeps a job from starting.
func (c Change) Holds() bool { return c.Held != nil && *c.Held }

// Releases reports whether it undoes a hold.
func (c Change) Releases() bool { return c.Held != nil && !*c.Held }

// NeedsWaiter reports whether some of it comes too late for a job that has started.
func (c Change) NeedsWaiter() bool { return c.Resizes() || c.Holds() }

// Apply returns the spec with the new values. The change must not be one that Extends.
func (c Change) Apply(s Spec) Spec {
	if c.Resizes() {
		s.Size, s.LearnSize = c.Size, c.LearnSize
	}
	if c.Count != nil {
		s.Count = *c.Count
	}
	if c.TimeLimit != nil {
		s.TimeLimit = *c.TimeLimit
	}
	if c.Retry != nil {
		s.Retry = c.Retry
	}
	if c.MaxRunning > 0 {
		s.MaxRunning = c.MaxRunning
	}
	if c.Held != nil {
		s.Held = *c.Held
	}
	for _, entry := range c.Env {
		name, _, _ := strings.Cut(entry, "=")
		isOld := func(old string) bool { return strings.HasPrefix(old, name+"=") }
		s.Env = append(slices.DeleteFunc(slices.Clone(s.Env), isOld), entry)
	}
	if s.Count == 0 {
		return s.WithoutGPU()
	}
	return s
}

// WithoutGPU drops the options that need one.
func (s Spec) WithoutGPU() Spec {
	s.Size, s.LearnSize, s.Exclusive, s.Preemptible = nil, false, false, false
	s.MaxMemory, s.IdleTimeout = placement.Size{}, 0
	return s
}

// String returns what `update` can change, as in "time limit 12h, held".
func (c Change) String() string {
	var parts []string
	add := func(applies bool, part string) {
		if applies {
			parts = append(parts, part)
		}
	}
	if c.Size != nil {
		parts = append(parts, "size "+c.Size.String())
	}
	add(c.LearnSize, "size auto")
	if limit := c.TimeLimit; limit != nil {
		add(c.Extends, "time limit +"+text.Duration(*limit))
		add(!c.Extends && *limit > 0, "time limit "+text.Duration(*limit))
		add(!c.Extends && *limit == 0, "no time limit")
	}
	add(c.MaxRunning > 0, fmt.Sprint("at most ", c.MaxRunning, " running"))
	add(c.Holds(), "held")
	add(c.Releases(), "released")
	return strings.Join(parts, ", ")
}
