package slurm

import (
	"fmt"
	"slices"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// A Result is the state of a job's GPUs.
type Result int

// The results, from best to worst.
const (
	Clean Result = iota
	Unverified
	Dirty
)

func (r Result) String() string { return [...]string{"clean", "unverified", "dirty"}[r] }

// A Report is what a hook found and did.
type Report struct {
	Result Result
	GPUs   []placement.GPU
	// Problems are the grounds for the result, and Remarks are no grounds.
	Problems, Remarks []string
	// Ended are the job's leftovers; in a dry run they still live.
	Ended []holding.Holder

	releasing bool // memory with no owner may be on its way back
}

func unverified(why string) Report { return Report{Result: Unverified, Problems: []string{why}} }

// add keeps a problem of the worst kind first.
func (r *Report) add(result Result, problem string) {
	if result > r.Result {
		r.Result = result
		r.Problems = slices.Insert(r.Problems, 0, problem)
	} else {
		r.Problems = append(r.Problems, problem)
	}
}

func (h Hook) judge(s placement.Snapshot, gpus []placement.GPU) Report {
	r := Report{GPUs: gpus}
	isNeighbour := h.Job.neighbours()
	for _, g := range gpus {
		name := "GPU " + g.Label()
		if g.Fault != "" && g.Fault != placement.NoCompute {
			r.add(Unverified, name+" "+string(g.Fault))
			continue
		}
		if !g.Listed || s.ForeignPIDs {
			r.judgeByTotal(name, g)
			continue
		}
		if g.Used == placement.Unknown {
			r.add(Unverified, name+" does not report its memory")
		}
		hasNeighbour := r.judgeHolders(name, g, isNeighbour)
		r.judgeOwnerless(name, holding.Ownerless(s, g), h.Shared || hasNeighbour)
	}
	return r
}

// judgeByTotal is for a card whose processes cannot be identified.
func (r *Report) judgeByTotal(name string, g placement.GPU) {
	switch {
	case g.Used == placement.Unknown || g.Unified:
		r.add(Unverified, name+" does not report its memory")
	case g.Used > g.Overhead:
		r.add(Unverified, fmt.Sprintf("%s has %s in use, and its processes cannot be identified", name, text.Bytes(g.Used)))
	}
}

func (r *Report) judgeHolders(name string, g placement.GPU, isNeighbour func(pid int) bool) (hasNeighbour bool) {
	for _, holder := range holding.Listed(placement.Snapshot{GPUs: []placement.GPU{g}}) {
		switch {
		case holder.State == holding.Dead || holder.Resident:
		case isNeighbour(holder.ID.PID):
			hasNeighbour = true
		default:
			r.add(Dirty, name+" is held by "+describe(holder))
		}
	}
	return hasNeighbour
}

func (r *Report) judgeOwnerless(name string, bytes int64, shared bool) {
	if bytes == 0 {
		return
	}
	problem := fmt.Sprintf("%s has %s in use with no live owner", name, text.Bytes(bytes))
	if shared {
		r.Remarks = append(r.Remarks, problem+", which a shared card is allowed")
		return
	}
	r.add(Dirty, problem)
	r.releasing = true
}
