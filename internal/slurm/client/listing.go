package client

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// A State is Slurm's word for how far a job has got.
type State string

// The states that gpurun tells apart.
const (
	Pending    State = "PENDING"
	Running    State = "RUNNING"
	Completing State = "COMPLETING"
	Completed  State = "COMPLETED"
	Cancelled  State = "CANCELLED"
	Timeout    State = "TIMEOUT"
)

var endStates = []State{Completed, Cancelled, Timeout, "FAILED", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "PREEMPTED"}

// Ended is false of any state that is not known.
func (s State) Ended() bool { return slices.Contains(endStates, s) }

// An Entry is one job, or one task of an array.
type Entry struct {
	State           State
	Reason, Comment string
}

// A Listing has the caller's jobs by ID, such as 7 or 7_3, with those that have just ended.
type Listing map[string]Entry

// List asks the controller. Only a listing with no error shows that a job has gone.
func List(ctx context.Context) (Listing, error) {
	squeue := []string{"squeue", "--me", "--all", "--noheader", "--array", "--states=all", "--format=%i|%T|%r|%k"}
	output, _, err := call{args: squeue, patience: Patience}.run(ctx)
	return parseListing(output), err
}

// 7_3|PENDING|Resources|gpurun:3fa85f64
func parseListing(output string) Listing {
	listing := Listing{}
	for line := range strings.Lines(output) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 4)
		if len(fields) < 4 {
			continue // the rest of a comment
		}
		id, _, _ := strings.Cut(fields[0], "_[")
		listing[id] = Entry{State: State(fields[1]), Reason: fields[2], Comment: fields[3]}
	}
	return listing
}

// Find returns a job's entry. Tasks that ended before they started share one, as 7 or 7_[2-9].
func (l Listing) Find(id string) (Entry, bool) {
	e, found := l[id]
	if !found {
		e, found = l[Array(id)]
	}
	return e, found
}

// Array returns the ID of a task's array, and any other ID as it is.
func Array(id string) string {
	array, _, _ := strings.Cut(id, "_")
	return array
}

// A Progress is what a running job may need to know of itself.
type Progress struct {
	State State
	// Restarts goes up as soon as the job is requeued, while it is still being ended.
	Restarts  int
	Preempted bool
	// Left is its time, if it is Limited.
	Left    time.Duration
	Limited bool
}

// IsEnding reports whether Slurm has begun to end the job, or to requeue it.
func (p Progress) IsEnding() bool { return p.Preempted || p.State == Completing || p.State.Ended() }

// ReadProgress asks the controller about one job.
func ReadProgress(ctx context.Context, id string) (Progress, error) {
	squeue := []string{"squeue", "--noheader", "--states=all", "--jobs=" + id, "--Format=RestartCnt,TimeLeft,PreemptTime,State"}
	output, _, err := call{args: squeue, patience: Patience}.run(ctx)
	if err != nil {
		return Progress{}, err
	}
	return parseProgress(output)
}

// 0                   1-03:59:58          N/A                 RUNNING
func parseProgress(output string) (p Progress, err error) {
	fields := strings.Fields(output)
	if len(fields) != 4 {
		return p, fmt.Errorf("squeue printed %q", output)
	}
	p.Restarts, err = strconv.Atoi(fields[0])
	p.State = State(fields[3])
	p.Preempted = strings.Contains(fields[2], ":")
	switch left := fields[1]; {
	case left == "INVALID": // it is past its limit
		p.Limited = true
	case strings.Contains(left, ":") && err == nil:
		if strings.Count(left, ":") == 1 {
			left = "0:" + left
		}
		p.Left, err = text.ParseDuration(left)
		p.Limited = true
	}
	return p, err
}
