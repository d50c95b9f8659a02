package ledger

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/placement"
)

// Plan is Places with what each waiter can expect. That costs the square of their number.
func (s State) Plan(snapshot placement.Snapshot, now time.Time) []Place {
	outlooks := map[string]placement.Outlook{}
	for id, waiters := range s.queues() {
		for _, o := range placement.Forecast(snapshot, s.claims(snapshot, id.slurm), waiters, now) {
			outlooks[o.ID] = o
		}
	}
	live := s.liveByID()
	hasEnded := func(id string) bool { return live[id].ID == "" }
	places := s.Places(snapshot)
	for i, p := range places {
		places[i].BlockedBy, places[i].StartsBy = outlooks[p.ID].BlockedBy, outlooks[p.ID].StartsBy
		if p.Want.Hold != NotReady {
			continue
		}
		// If none is left here, it waits for one on another host, or is about to go on.
		places[i].BlockedBy = p.After
		if pending := slices.DeleteFunc(slices.Clone(p.After), hasEnded); len(pending) > 0 {
			places[i].BlockedBy = pending
		}
	}
	return places
}

// Outlook returns the jobs that a refused applicant waits for, and when it starts if
// nobody else arrives, or zero.
func (a Attempt) Outlook(now time.Time) (blockedBy []Entry, startsBy time.Time) {
	claims := a.State.claims(a.Snapshot, a.Applicant.Slurm)
	outlooks := placement.Forecast(a.Snapshot, claims, a.Applicant.among(a.State), now)
	own := outlooks[slices.IndexFunc(outlooks, func(o placement.Outlook) bool { return o.ID == a.Applicant.ID })]
	live := a.State.liveByID()
	for _, id := range own.BlockedBy {
		if e, found := live[id]; found {
			blockedBy = append(blockedBy, e)
		}
	}
	return blockedBy, own.StartsBy
}

func (s State) liveByID() map[string]Entry {
	byID := map[string]Entry{}
	for _, e := range s.live() {
		byID[e.ID] = e
	}
	return byID
}
