package ledger

import (
	"cmp"
	"slices"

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
		request := e.Request()
		request.Within = id.within
		queues[id] = append(queues[id], placement.Waiter{
			ID: e.ID, User: e.User, Since: e.Since, Request: request, Served: s.served[e.User],
			Passed: len(e.passedBy), Asleep: e.Asleep, Legacy: e.Want.Scheduler < schedulerVersion,
		})
	}
	return queues
}

// A Place is a waiter's position in its queue, from 1, and its answer.
type Place struct {
	Entry
	Number int
	Turn   placement.Turn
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
		for i, turn := range turns {
			e := byID[turn.ID]
			if choice, joins := s.join(e.rank(), e.Request(), snapshot); joins {
				turn = placement.Turn{ID: e.ID, Choice: choice}
			}
			places = append(places, Place{Entry: e, Number: i + 1, Turn: turn})
		}
	}
	slices.SortFunc(places, func(a, b Place) int { return cmp.Or(cmp.Compare(a.Number, b.Number), a.Since.Compare(b.Since)) })
	return places
}
