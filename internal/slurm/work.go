package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// strangerWait is for a live process that is not this job's. Another epilog may
// be ending it; otherwise it will not go.
const strangerWait = 3 * time.Second

// A reader takes a snapshot, by the context's deadline. focus are the GPUs that
// matter, once they are known.
type reader func(ctx context.Context, focus []string) (placement.Snapshot, error)

// work is a hook under way. The prolog is the epilog without the killing.
type work struct {
	Hook
	read      reader
	deadline  time.Time
	ended     []holding.Holder
	survivors []proc.ID
}

func (h Hook) work(read reader) Report {
	w := work{Hook: h, read: read, deadline: time.Now().Add(h.Timeout)}
	if h.Name == Epilog {
		w.deadline = w.deadline.Add(h.Grace)
		w.endLeftovers()
	}
	var r Report
	if h.Job.hasGPUs() {
		r = w.verify()
	}
	r.Ended = w.ended
	for _, p := range proc.Living(w.survivors) {
		r.add(Dirty, fmt.Sprintf("pid %d (%s, state %c) will not die", p.PID, p.Name, p.State))
	}
	return r
}

func (w *work) readWithin(patience time.Duration, focus []string) (placement.Snapshot, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return w.read(ctx, focus)
}

// endLeftovers waits briefly for the driver, to learn their sizes. The killing
// must not depend on it.
func (w *work) endLeftovers() {
	found := w.Job.leftovers()
	if len(found) == 0 {
		return
	}
	var before placement.Snapshot
	if w.Job.hasGPUs() {
		before, _ = w.readWithin(time.Second, nil)
	}
	w.end(found, before)
}

func (w *work) end(found []proc.ID, before placement.Snapshot) {
	ended := holding.Describe(found)
	if !w.DryRun {
		ending := holding.Ending{
			Find:    func() []proc.ID { return append(w.Job.leftovers(), found...) },
			Spare:   w.Job.spares,
			Grace:   w.Grace,
			Timeout: time.Until(w.deadline) - w.Grace,
		}
		signalled, survivors := ending.Run(context.Background())
		ended = signalled
		w.survivors = append(w.survivors, survivors...)
	}
	for i, h := range ended {
		ended[i].Uses = usesOf(before, h.ID.PID)
	}
	w.ended = append(w.ended, ended...)
	slices.SortStableFunc(w.ended, func(a, b holding.Holder) int { return cmp.Compare(b.Bytes(), a.Bytes()) })
}

func usesOf(s placement.Snapshot, pid int) (uses []holding.Use) {
	if s.ForeignPIDs {
		return nil
	}
	for _, g := range s.GPUs {
		for _, p := range g.Processes {
			if p.PID == pid {
				uses = append(uses, holding.Use{GPU: g, Bytes: p.Bytes})
			}
		}
	}
	return uses
}

// verify judges the job's GPUs, again and again while they may yet become clean.
func (w *work) verify() Report {
	began := time.Now()
	var focus []string
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		snapshot, err := w.readWithin(max(time.Until(w.deadline), leastPatience), focus)
		if err != nil {
			return unverified(err.Error())
		}
		gpus, err := w.resolve(snapshot.GPUs)
		if err != nil {
			return unverified(err.Error())
		}
		focus = placement.UUIDs(gpus)

		if found := w.listedLeftovers(snapshot); len(found) > 0 {
			w.end(found, snapshot)
			continue
		}
		r := w.judge(snapshot, gpus)
		if !w.mayImprove(r, time.Since(began)) {
			return r
		}
		time.Sleep(pause)
	}
}

func (w *work) mayImprove(r Report, waited time.Duration) bool {
	switch {
	case r.Result != Dirty, time.Now().After(w.deadline):
		return false
	case w.DryRun && len(w.ended) > 0:
		return false
	}
	return r.releasing || waited <= w.Grace+strangerWait
}

// listedLeftovers finds, among the driver's processes, those of the job that the
// epilog has missed because they run as another user.
func (w *work) listedLeftovers(s placement.Snapshot) []proc.ID {
	if w.Name != Epilog || time.Now().After(w.deadline) {
		return nil
	}
	var pids []int
	for _, h := range holding.Listed(s) {
		handled := slices.ContainsFunc(w.ended, func(done holding.Holder) bool { return done.ID == h.ID })
		if h.ID.Start != 0 && !handled {
			pids = append(pids, h.ID.PID)
		}
	}
	return w.Job.proven(pids)
}
