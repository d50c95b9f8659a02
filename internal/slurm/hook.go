package slurm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	// leastPatience is what the driver gets to answer, however short the timeout.
	leastPatience = 2 * time.Second
	// strangerWait is for a live process that is not this job's. Another epilog
	// may be ending it; otherwise it will not go.
	strangerWait = 3 * time.Second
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

// A Hook is one run of the prolog or the epilog.
type Hook struct {
	Name           string
	Job            Job
	DryRun, Shared bool
	GPUMap         []string
	ConfPath       string
	Grace, Timeout time.Duration
	// Read takes a snapshot, by the context's deadline. It is not called for a
	// job without GPUs. focus are the GPUs that matter, once they are known.
	Read func(ctx context.Context, focus []string) (placement.Snapshot, error)
}

// A Report is what a hook found and did.
type Report struct {
	Result Result
	GPUs   []placement.GPU
	// Problems are the grounds for the result, and Remarks are no grounds.
	Problems, Remarks []string
	// Ended are the job's leftovers; in a dry run they still live.
	Ended []cleanup.Holder

	lasting bool // waiting longer will not help
}

func (r *Report) add(result Result, problem string) {
	if result > r.Result {
		r.Result, r.Problems = result, slices.Insert(r.Problems, 0, problem)
	} else {
		r.Problems = append(r.Problems, problem)
	}
}

// Limit is the longest that Run takes, short of a stuck kernel.
func (h Hook) Limit() time.Duration {
	if h.Name == Prolog {
		return max(h.Timeout, leastPatience) + leastPatience
	}
	return 2*h.Grace + max(h.Timeout, leastPatience) + 2*leastPatience
}

// Run does the hook's work.
func (h Hook) Run() Report {
	e := work{Hook: h, deadline: time.Now().Add(h.Timeout)}
	if h.Name == Epilog {
		e.deadline = e.deadline.Add(h.Grace)
		e.clearUp()
	}
	var r Report
	if h.Job.GPUs != "" || isUUID(h.Job.Visible) {
		r = e.verify()
	}
	r.Ended = e.ended
	for _, p := range proc.Living(e.survivors) {
		r.add(Dirty, fmt.Sprintf("pid %d (%s, state %c) will not die", p.PID, p.Name, p.State))
	}
	return r
}

// work is a hook under way. The prolog is the epilog without the killing.
type work struct {
	Hook
	deadline  time.Time
	ended     []cleanup.Holder
	survivors []proc.ID
}

// clearUp ends the leftovers. Their sizes are worth a short wait for the driver,
// and no more: the killing must not depend on it.
func (e *work) clearUp() {
	found := e.Job.leftovers()
	if len(found) == 0 {
		return
	}
	var before placement.Snapshot
	if e.Job.GPUs != "" {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		before, _ = e.Read(ctx, nil)
		cancel()
	}
	e.end(found, before)
}

func (e *work) end(found []proc.ID, before placement.Snapshot) {
	ended := cleanup.Describe(found)
	if !e.DryRun {
		var survivors []proc.ID
		ended, survivors = cleanup.Ending{
			Find:  func() []proc.ID { return append(e.Job.leftovers(), found...) },
			Spare: e.Job.spares, Grace: e.Grace, Timeout: time.Until(e.deadline) - e.Grace,
		}.Run(context.Background())
		e.survivors = append(e.survivors, survivors...)
	}
	for i, h := range ended {
		ended[i].Uses = usesOf(before, h.ID.PID)
	}
	e.ended = append(e.ended, ended...)
	slices.SortStableFunc(e.ended, func(a, b cleanup.Holder) int { return int((b.Bytes() - a.Bytes()) >> 20) })
}

func usesOf(s placement.Snapshot, pid int) (uses []cleanup.Use) {
	for _, g := range s.GPUs {
		for _, p := range g.Processes {
			if p.PID == pid && !s.ForeignPIDs {
				uses = append(uses, cleanup.Use{GPU: g, Bytes: p.Bytes})
			}
		}
	}
	return uses
}

func (e *work) verify() Report {
	began := time.Now()
	var focus []string
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), max(time.Until(e.deadline), leastPatience))
		snapshot, err := e.Read(ctx, focus)
		cancel()
		var gpus []placement.GPU
		if err == nil {
			gpus, err = e.Job.resolve(snapshot.GPUs, e.GPUMap, e.ConfPath)
		}
		if err != nil {
			return Report{Result: Unverified, Problems: []string{err.Error()}}
		}
		focus = placement.UUIDs(gpus)
		if e.Name == Epilog && e.endListed(snapshot) {
			continue
		}
		r := e.judge(snapshot, gpus)
		if r.Result != Dirty || time.Now().After(e.deadline) || r.lasting && time.Since(began) > e.Grace+strangerWait || e.DryRun && len(e.ended) > 0 {
			return r
		}
		time.Sleep(pause)
	}
}

// endListed ends processes of the job that run as another user.
func (e *work) endListed(s placement.Snapshot) bool {
	var pids []int
	for _, h := range cleanup.Listed(s) {
		if h.ID.Start != 0 && !slices.ContainsFunc(e.ended, func(done cleanup.Holder) bool { return done.ID == h.ID }) {
			pids = append(pids, h.ID.PID)
		}
	}
	found := e.Job.proven(pids)
	known := len(e.ended)
	if len(found) > 0 && time.Now().Before(e.deadline) {
		e.end(found, s)
	}
	return len(e.ended) > known
}

func (h Hook) judge(s placement.Snapshot, gpus []placement.GPU) Report {
	r := Report{GPUs: gpus, lasting: true}
	isNeighbour := h.Job.neighbours()
	for _, g := range gpus {
		name := "GPU " + g.Label()
		blind := !g.Listed || s.ForeignPIDs
		switch {
		case g.Fault != "" && g.Fault != placement.NoCompute:
			r.add(Unverified, name+" "+string(g.Fault))
			continue
		case g.Used == placement.Unknown || blind && g.Unified:
			r.add(Unverified, name+" does not report its memory")
		case blind && g.Used > g.Overhead:
			r.add(Unverified, fmt.Sprintf("%s has %s in use, and its processes cannot be identified", name, text.Bytes(g.Used)))
		}
		if blind {
			continue
		}
		shared := h.Shared
		for _, holder := range cleanup.Listed(placement.Snapshot{GPUs: []placement.GPU{g}}) {
			switch {
			case holder.State == cleanup.Dead || holder.Resident:
			case isNeighbour(holder.ID.PID):
				shared = true
			default:
				r.add(Dirty, name+" is held by "+describe(holder))
			}
		}
		if ownerless := cleanup.Ownerless(s, g); ownerless > 0 {
			problem := fmt.Sprintf("%s has %s in use with no live owner", name, text.Bytes(ownerless))
			if shared {
				r.Remarks = append(r.Remarks, problem+", which a shared card is allowed")
			} else {
				r.add(Dirty, problem)
				r.lasting = false
			}
		}
	}
	return r
}
