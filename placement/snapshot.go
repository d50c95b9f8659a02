// Package placement decides which GPUs a job gets.
//
// It does no input or output. [Choose] answers one request from a [Snapshot] of
// the cards and the claims of the jobs that run on them, and [Schedule] answers
// a whole queue fairly. [Forecast] tells each waiter what is in its way. [Export]
// names the chosen GPUs for CUDA.
package placement

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
)

// Unknown stands for a figure that the driver did not give.
const Unknown = -1

// A Snapshot is the state of a machine's GPUs at one moment.
type Snapshot struct {
	GPUs []GPU
	// ForeignPIDs means that the driver's PIDs may be another namespace's.
	ForeignPIDs bool `json:",omitempty"`
	// Unsized means that the driver is known to give no figure for a process.
	Unsized bool `json:",omitempty"`
	// MPS means that an MPS daemon may renumber the GPUs.
	MPS bool `json:",omitempty"`
	// ManyInstances means that CUDA lets a job use several MIG instances, one of
	// each GPU instance, beside whole cards. It does from driver 570.
	ManyInstances bool `json:",omitempty"`
	// Links are the connections that have been read so far; see Choice.Tied.
	Links []Link `json:",omitempty"`
}

// A GPU is a whole card, or one instance of a card in MIG mode.
type GPU struct {
	Index int    // the card's number in nvidia-smi
	UUID  string // empty if the card did not answer
	Name  string `json:",omitempty"`
	Bus   int64  // the PCI address as one number, or Unknown
	Minor int    // N in /dev/nvidiaN, or Unknown
	MIG   *MIG   `json:",omitempty"`

	Fault Fault `json:",omitempty"`
	// ECCErrors counts the uncorrected ones since the driver set the card up, or is Unknown.
	ECCErrors int64 `json:",omitempty"`
	// OneProcess is the exclusive compute mode.
	OneProcess bool `json:",omitempty"`
	// Unified means that the memory figures are the host's.
	Unified bool `json:",omitempty"`
	// NUMA means that the memory is a NUMA node, as on GH200. The operating system
	// keeps pages there, so memory without an owner shows no job.
	NUMA bool `json:",omitempty"`

	// In bytes, or all three Unknown. Used and Free add up to Total less what
	// the driver keeps.
	Total, Free, Used int64
	// Overhead is how much of Used may have no owner on an idle card.
	Overhead    int64 `json:",omitempty"`
	Utilization int   // percent, or Unknown

	// Marked is memory that callers who claim nothing are about to take. It lowers the
	// GPU's rank, and keeps nobody off.
	Marked int64 `json:",omitempty"`

	// Work is nil unless it was asked for, and is known.
	Work *Work `json:",omitempty"`

	// Listed means that Processes could be read.
	Listed    bool      `json:",omitempty"`
	Processes []Process `json:",omitempty"`
}

// MIG places an instance on its card. The compute instances of one GPU instance
// share its memory, so each has the same Total, Free and Used.
type MIG struct {
	CardUUID                     string
	Number                       int // from 0, as in nvidia-smi -L
	GPUInstance, ComputeInstance int
}

// Work is what a GPU has done since it was last asked.
type Work struct {
	// Seen means that something ran on it.
	Seen bool `json:",omitempty"`
	// PIDs are the processes that the driver charges the work to, if it names any.
	// They may be thread IDs, or another namespace's.
	PIDs []int `json:",omitempty"`
	// Continuous means that the driver keeps samples. Otherwise only the last
	// second or so is known.
	Continuous bool `json:",omitempty"`
}

// A Fault is why a GPU cannot be used. It completes the phrase "GPU 2 ...".
type Fault string

// Faults that callers act on. The driver may give others.
const (
	Lost       Fault = "is lost"
	Silent     Fault = "does not answer"
	Forbidden  Fault = "may not be opened by this user"
	NeedsReset Fault = "awaits a reset"
	NoCompute  Fault = "prohibits compute"
)

// A Process is an entry in the driver's lists. Its PID may be dead or reused.
type Process struct {
	PID   int
	Bytes int64 // or Unknown
	// Resident marks the desktop and the MPS server, which do not make a card
	// busy.
	Resident bool `json:",omitempty"`
}

// A Link says how far apart two GPUs are.
type Link struct {
	A, B string // UUIDs
	// Distance is 0 for NVLink, and grows with the length of the PCIe path.
	Distance int
}

// Label returns the number that people know the GPU by: "2", or "0:1" for a
// MIG instance.
func (g GPU) Label() string {
	if g.MIG != nil {
		return fmt.Sprintf("%d:%d", g.Index, g.MIG.Number)
	}
	return strconv.Itoa(g.Index)
}

// Broken reports whether the GPU has a fault that no administrator has chosen.
func (g GPU) Broken() bool { return g.Fault != "" && g.Fault != Forbidden && g.Fault != NoCompute }

// Model returns the name without its maker and family.
func (g GPU) Model() string {
	return strings.TrimPrefix(strings.TrimPrefix(g.Name, "NVIDIA "), "GeForce ")
}

// SharesMemory reports whether g and other are the same GPU, or compute
// instances of one MIG GPU instance.
func (g GPU) SharesMemory(other GPU) bool {
	if g.MIG == nil || other.MIG == nil {
		return g.UUID != "" && g.UUID == other.UUID
	}
	return g.MIG.CardUUID == other.MIG.CardUUID && g.MIG.GPUInstance == other.MIG.GPUInstance
}

// Held adds up the memory of the listed processes that match. Unknown figures
// count as nothing.
func (g GPU) Held(match func(Process) bool) (bytes int64) {
	for _, p := range g.Processes {
		if p.Bytes > 0 && match(p) {
			bytes += p.Bytes
		}
	}
	return bytes
}

// Find returns the GPU with that UUID.
func (s Snapshot) Find(uuid string) (GPU, bool) {
	i := slices.IndexFunc(s.GPUs, func(g GPU) bool { return g.UUID == uuid })
	if i < 0 || uuid == "" {
		return GPU{}, false
	}
	return s.GPUs[i], true
}

// UUIDs returns the UUIDs of those gpus that have one.
func UUIDs(gpus []GPU) []string {
	uuids := make([]string, 0, len(gpus))
	for _, g := range gpus {
		if g.UUID != "" {
			uuids = append(uuids, g.UUID)
		}
	}
	return uuids
}

// Describe returns "GPU 2" or "GPUs 2,3".
func Describe(gpus ...GPU) string {
	labels := lists.Map(gpus, GPU.Label)
	if len(gpus) == 1 {
		return "GPU " + labels[0]
	}
	return "GPUs " + strings.Join(labels, ",")
}
