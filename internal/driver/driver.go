// Package driver reads the NVIDIA driver. It is the only importer of go-nvml.
//
// NVML can hang, crash or exit the process, so only the probe loads it: a child
// that answers with snapshots, and that can be abandoned.
package driver

import (
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// A Depth is how much a query asks about each GPU.
type Depth int

// The depths.
const (
	// Normal is all that placement needs. A card with less in use than any CUDA
	// context takes counts as having no process, unless Only or Focus names it.
	Normal Depth = iota
	// Sample is for a job that runs or has ended: memory, processes, and the
	// utilisation of Focus. Outside Focus, a card's processes are read again only
	// if its memory has changed.
	Sample
	// Full skips nothing. It alone has the minor numbers, without which no
	// process can be found by its open device files.
	Full
)

// A Query says what to read.
type Query struct {
	Depth Depth
	// Focus are UUIDs. If it is set, other GPUs are waited for only briefly.
	Focus []string `json:",omitempty"`
	// Work asks what the GPUs of Focus have done since the last such query.
	Work bool `json:",omitempty"`
	// Only, if not nil, are the indices of the only cards to touch.
	Only []int
	// Links asks for the topology among these UUIDs.
	Links []string `json:",omitempty"`
}

// A Reading is a snapshot, and what the probe knows of the driver.
type Reading struct {
	placement.Snapshot
	// Finished is when the probe had it, on a clock that all processes share.
	Finished time.Duration
	// Version is the driver's, at depth Full.
	Version string `json:",omitempty"`
	// Unlisted says why no process list can be read, if that is so.
	Unlisted string `json:",omitempty"`
}

// Age returns how long ago the reading was finished.
func (r Reading) Age() time.Duration { return proc.Uptime() - r.Finished }

// An Error is a failure of the driver as a whole.
type Error struct {
	Cause, Hint string
	// Absent means that the machine has no NVIDIA driver, and not a broken one.
	Absent bool
	// NoThread means that the caller's own limits are at fault.
	NoThread bool
}

func (e *Error) Error() string { return e.Cause }

// A request goes to the probe, and a reply with the same Serial comes back.
type request struct {
	Serial  int
	Query   Query
	Timeout time.Duration
}

type reply struct {
	Serial  int
	Reading Reading
	Error   *Error `json:",omitempty"`
}
