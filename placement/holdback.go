package placement

import (
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
)

// displace gives a waiter the GPUs that others can be asked to leave, if that lets
// it start.
func (r *round) displace(w *queued, offered []*load) bool {
	if r.future == nil || !w.mayDisplace() {
		return false
	}
	// A reading may still show the memory of a job that has just left. That is no reason
	// for one more to go.
	if len(w.Owed) > 0 {
		offered = lists.Filter(offered, w.isOwed)
	}
	picked := r.future.makeRoom(w, offered, r.links)
	if picked == nil {
		return false
	}
	w.turn.Yield = r.future.yielding(w, picked)
	shares := w.Request.grant(picked, picked).Shares
	w.userGPUs.add(shares)
	for _, share := range shares {
		w.turn.HeldBack = append(w.turn.HeldBack, share.UUID)
		for _, l := range r.sameMemory(share.UUID) {
			l.heldBack = true
			r.future.admit(l, w.Request, share)
		}
	}
	return true
}

func (w *queued) mayDisplace() bool { return !w.Preemptible && !w.DryRun }

func (w *queued) isOwed(l *load) bool { return slices.Contains(w.Owed, l.gpu.UUID) }

// await holds GPUs back for a waiter, unless its user's earlier waiters will fill the
// quota.
func (r *round) await(w *queued) {
	for _, l := range r.loads {
		if w.isOwed(l) {
			r.keep(l, w)
		}
	}
	if w.userGPUs.awaited+w.Request.count() > w.room() {
		return
	}
	r.holdBack(w)
	if len(w.turn.HeldBack) > 0 {
		w.userGPUs.awaited += w.Request.count()
	}
}

// holdBack sets GPUs aside for a waiter: those that are nearest to fitting, or for
// an overdue one all that could. Nothing new starts on them, so they only get nearer.
func (r *round) holdBack(w *queued) {
	if !slices.ContainsFunc(r.loads, func(l *load) bool { return !l.heldBack }) {
		return // as for most of a long queue
	}
	request := w.Request
	hopeful := onePerMemory(lists.Filter(request.offered(r.loads), func(l *load) bool { return r.fitsLater(w, l) }))
	if len(hopeful) < request.count() {
		return
	}
	hopeful = slices.DeleteFunc(hopeful, func(l *load) bool { return l.heldBack })
	if !w.overdue {
		deficit := func(l *load) int64 { return request.deficit(*r.asSeenBy(w, l)) }
		slices.SortStableFunc(hopeful, func(a, b *load) int { return cmp.Compare(deficit(a), deficit(b)) })
		lacking := max(0, request.count()-len(w.turn.HeldBack))
		hopeful = hopeful[:min(len(hopeful), lacking)]
	}
	for _, l := range hopeful {
		r.keep(l, w)
	}
}

// fitsLater reports whether a GPU is worth waiting for. A borrower waits only for other
// borrowers: what an ordinary job leaves may go to the next such job.
func (r *round) fitsLater(w *queued, l *load) bool {
	if w.Preemptible {
		return w.Request.obstacle(*r.future.vacated(l)) == none
	}
	return w.Request.obstacle(l.afterJobs()) == none
}

// asSeenBy leaves out the borrowers, for a waiter that they will yield to.
func (r *round) asSeenBy(w *queued, l *load) *load {
	if !w.mayDisplace() {
		return l
	}
	return r.future.vacated(l)
}

func (r *round) keep(chosen *load, w *queued) {
	w.turn.HeldBack = append(w.turn.HeldBack, chosen.gpu.UUID)
	for _, l := range r.sameMemory(chosen.gpu.UUID) {
		l.heldBack = true
		// It would otherwise shield a borrower from the waiters behind it.
		shields := !w.mayDisplace() && r.future.canBeVacated(l)
		if !w.Preemptible && !shields {
			r.future.holdBack(l)
		}
	}
}

// deficit ranks GPUs by how far they are from fitting: by the bytes that they
// lack, and then those that must be emptied, by their number of jobs.
func (r Request) deficit(l load) int64 {
	switch {
	case r.obstacle(l) == none:
		return 0
	case r.Exclusive || l.exclusive:
		return l.gpu.Total + int64(l.jobs)
	}
	_, need := r.need(l.gpu)
	return 1 + max(0, need-l.available)
}
