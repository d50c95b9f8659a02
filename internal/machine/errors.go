package machine

import (
	"errors"
	"syscall"

	"github.com/gpurun/gpurun/placement"
)

// An Error is a fault of the machine or of a request, which waiting does not mend.
type Error struct {
	Reason string
	// Hint is the next step, if one is known.
	Hint string
	// NoDriver means that no NVIDIA driver is installed, and not that it is broken.
	NoDriver bool
	// NoGPU means that the driver works, but the caller may use none of its GPUs.
	NoGPU bool

	noThread bool
}

func (e *Error) Error() string { return e.Reason }

// Is takes a probe that got no thread for syscall.EAGAIN, as one that could not start is.
func (e *Error) Is(target error) bool { return e.noThread && errors.Is(target, syscall.EAGAIN) }

// A Refusal is the error for a request that does not fit. It wraps a
// *placement.Refusal.
type Refusal struct {
	Cause *placement.Refusal
	// TimedOut means that it still did not fit at the request's deadline.
	TimedOut bool
	// Among are the GPUs that were considered, and Ratings how each fared.
	Among   Candidates
	Ratings []placement.Rating

	rules string // the house rules that had a part in it; it follows a sentence
}

func (r *Refusal) Error() string { return r.Cause.Error() + r.Among.Note() + r.rules }

func (r *Refusal) Unwrap() error { return r.Cause }

// A Warning is something wrong with the machine that did not stop a launch.
type Warning struct {
	// Kind is one word, for programs.
	Kind       string
	Text, Hint string
}
