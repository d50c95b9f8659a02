// Package job says what a job is: what was asked for, how far it has got, and which
// jobs a name means. It has only values and pure functions.
package job

import (
	"time"

	"github.com/gpurun/gpurun/placement"
)

// NoTimeout is the WaitTimeout of a launch that waits for as long as it takes.
const NoTimeout time.Duration = -1

// A Spec is all that the user asked for. An option is a field here, and a row in
// internal/cli that writes to it.
//
// A detached job runs from its stored spec, so the JSON names never change, and the zero
// value of a new field must mean what jobs did without it.
type Spec struct {
	// Command is empty for a launch that only chooses.
	Command []string `json:"command"`
	Caller
	GPUs
	Terms
	Unattended
	Messages
}

// A Caller is what a job inherits from whoever gave it. Only a detached job needs it
// written down. Env may hold tokens, so nothing prints it.
type Caller struct {
	Dir   string   `json:"directory"`
	Env   []string `json:"environment"`
	Umask int      `json:"umask"`
}

// GPUs says which GPUs a job wants, and how long it waits for them.
type GPUs struct {
	// Devices and Exclude are lists, as devices.Select reads them.
	Devices string `json:"devices,omitzero"`
	Exclude string `json:"exclude,omitzero"`
	Model   string `json:"model,omitzero"`
	// Count is -1 for all, and 0 for a job that needs none.
	Count int `json:"gpus"`
	// Size is reserved on each. It is nil if none was given.
	Size *placement.Size `json:"min_free,omitzero"`
	// LearnSize takes the size from the history.
	LearnSize     bool          `json:"learn_size,omitzero"`
	Exclusive     bool          `json:"exclusive,omitzero"`
	Wait          bool          `json:"wait,omitzero"`
	WaitTimeout   time.Duration `json:"wait_timeout"`
	Naming        string        `json:"ids"`
	AllowCPU      bool          `json:"allow_cpu,omitzero"`
	DriverTimeout time.Duration `json:"driver_timeout"`
}

// WantsIdle reports whether the job gets its GPUs to itself. With no size, a
// waiter could not tell when a shared card has room.
func (g GPUs) WantsIdle() bool {
	impliedByWait := g.Wait && g.Size == nil
	return g.Exclusive || impliedByWait
}

// Terms say how a job runs and ends.
type Terms struct {
	Grace         time.Duration  `json:"grace"`
	TimeLimit     time.Duration  `json:"time_limit,omitzero"`
	IdleTimeout   time.Duration  `json:"idle_timeout,omitzero"`
	VerifyTimeout time.Duration  `json:"verify_timeout"`
	WarmUp        time.Duration  `json:"warm_up"`
	WarmUpGiven   bool           `json:"warm_up_given,omitzero"`
	MaxMemory     placement.Size `json:"max_memory,omitzero"`
	WaitChildren  bool           `json:"wait_children,omitzero"`
	NoPrealloc    bool           `json:"no_prealloc,omitzero"`
	NoForceQuit   bool           `json:"no_force_quit,omitzero"`
	Keep          []string       `json:"keep,omitzero"`
	// GraceGiven means that Grace is the user's own, and Prealloc is --no-prealloc=false.
	GraceGiven bool `json:"grace_given,omitzero"`
	Prealloc   bool `json:"prealloc,omitzero"`
	// Report is the file that gets the outcome.
	Report string `json:"report,omitzero"`
}

// Unattended is for a job that nobody watches.
type Unattended struct {
	Detach bool   `json:"detach,omitzero"`
	Output string `json:"output,omitzero"`
	Name   string `json:"name,omitzero"`
	// Retry is how often a failed command runs again. It is nil if that was not given,
	// since 0 also forbids mending.
	Retry *int `json:"retry,omitzero"`
	// After and AfterAny are the words of those options. They are looked up once, when the job is given.
	After    []string `json:"after,omitzero"`
	AfterAny []string `json:"after_any,omitzero"`
	// MaxRunning is how many runs of a sweep may be queued or running at once, unless it is 0.
	// Those that are held do not count.
	MaxRunning int `json:"max_running,omitzero"`
	// Held keeps it from starting.
	Held bool `json:"held,omitzero"`
	// Preemptible makes it a borrower.
	Preemptible bool   `json:"preemptible,omitzero"`
	Notify      string `json:"notify,omitzero"`
	// Slurm makes that its queue, and Sbatch are the user's own options for it.
	Slurm  bool     `json:"slurm,omitzero"`
	Sbatch []string `json:"sbatch,omitzero"`
}

// Retries is how often a failed command runs again.
func (u Unattended) Retries() int {
	if u.Retry == nil {
		return 0
	}
	return *u.Retry
}

// Messages say what gpurun writes to stderr, or to a detached job's log.
type Messages struct {
	Quiet     bool   `json:"quiet,omitzero"`
	Verbose   bool   `json:"verbose,omitzero"`
	LogFormat string `json:"log_format"`
}
