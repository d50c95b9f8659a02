package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpurun/gpurun/placement"
)

// A queueID names one queue. The waiters inside a job, or inside a Slurm step, have
// one of their own.
type queueID struct{ slurm, within string }

// queueOf puts a launcher whose parent job has gone with those that have none.
func (s State) queueOf(slurm, within string) queueID {
	hasParent := slices.ContainsFunc(s.Jobs, func(e Entry) bool { return e.ID == within })
	if !hasParent {
		within = ""
	}
	return queueID{slurm: slurm, within: within}
}

// queues returns the waiters of each queue as placement takes them.
func (s State) queues() map[queueID][]placement.Waiter {
	queues := map[queueID][]placement.Waiter{}
	for _, e := range s.Queue {
		id := s.queueOf(e.Slurm, e.Within)
		queues[id] = append(queues[id], s.waiter(e))
	}
	return queues
}

func (s State) waiter(e Entry) placement.Waiter {
	w := placement.Waiter{
		ID: e.ID, User: e.User, Since: e.Since, Request: e.Request(), Served: s.served[servedName(e.User, e.Preemptible)],
		Passed: len(e.passedBy), Asleep: e.Asleep || e.Want.Hold != "", Last: e.Want.Last, DryRun: e.Want.DryRun, Legacy: e.isLegacy(),
		MaxGPUs: e.Want.MaxGPUs, Preemptible: e.Preemptible, Promoted: e.promoted, Promised: e.promise.GPUs,
	}
	w.Request.Within = s.queueOf(e.Slurm, e.Within).within
	if e.TimeLimit > 0 {
		w.Lasts = e.TimeLimit + e.Ending
	}
	if e.Restarts > 0 && w.Promoted.IsZero() {
		w.Promoted = e.Since
	}
	return w
}

// A Place is a waiter's position in its queue, from 1, and its answer.
type Place struct {
	Entry
	Number int
	Turn   placement.Turn
	// BlockedBy are the IDs of the jobs that it waits for. StartsBy is when it starts
	// if nobody else arrives, or zero if that is not known. Only Plan fills these in.
	BlockedBy []string
	StartsBy  time.Time

	position position
	needed   promise
}

// Held says why the waiter may not start even if a GPU is free, or returns "".
func (p Place) Held() string {
	switch {
	case p.Want.Hold == SetAside:
		return "its GPUs are set aside"
	case p.Want.Hold != "" && p.Restarts > 0:
		return "backs off after yielding"
	case p.Want.Hold != "":
		return "follows other jobs"
	case p.position.overShare:
		return "over its user's share"
	}
	return ""
}

// Places schedules every queue, and returns the waiters in order.
func (s State) Places(snapshot placement.Snapshot) []Place {
	byID := make(map[string]Entry, len(s.Queue))
	for _, e := range s.Queue {
		byID[e.ID] = e
	}
	var places []Place
	for id, waiters := range s.queues() {
		turns := placement.Schedule(snapshot, s.claims(snapshot, id.slurm), waiters, "")
		for i, at := range positions(snapshot, waiters, turns) {
			turn, e := turns[i], byID[turns[i].ID]
			choice, joins := s.join(e.rank(), e.Request(), snapshot)
			if joins && e.Want.Hold == "" {
				turn = placement.Turn{ID: e.ID, Choice: choice}
			}
			places = append(places, Place{Entry: e, Number: at.place, Turn: turn, position: at, needed: s.promiseFor(turn)})
		}
	}
	slices.SortFunc(places, func(a, b Place) int { return cmp.Or(cmp.Compare(a.Number, b.Number), a.Since.Compare(b.Since)) })
	return places
}
