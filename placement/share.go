package placement

import (
	"fmt"
	"math"
	"slices"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// A holding is what one user has while a schedule is being made.
type holding struct {
	// gpus counts, by UUID, the user's jobs that are on a GPU or are about to be.
	gpus map[string]int
	// awaited counts the GPUs that are held back for the user's waiters.
	awaited int
	// outgrown is the user's first waiter that is over the share.
	outgrown *queued
}

func newHolding(claims []Claim, user int) *holding {
	h := &holding{gpus: map[string]int{}}
	for _, c := range claims {
		if c.User == user {
			h.add(c.Shares)
		}
	}
	return h
}

func (h *holding) add(shares []Share) {
	for _, share := range shares {
		h.gpus[share.UUID]++
	}
}

// promise counts GPUs for a waiter until its turn, so that no other of the user's takes
// its part of the share.
func (h *holding) promise(uuids []string) {
	for _, uuid := range uuids {
		h.gpus[uuid]++
	}
}

func (h *holding) redeem(uuids []string) {
	for _, uuid := range uuids {
		h.gpus[uuid]--
		if h.gpus[uuid] == 0 {
			delete(h.gpus, uuid)
		}
	}
}

// splitBorrowed divides claims into ordinary ones, and those of borrowers and of the
// jobs inside borrowers.
func splitBorrowed(claims []Claim) (ordinary, borrowed []Claim) {
	if !slices.ContainsFunc(claims, isPreemptible) {
		return claims, nil
	}
	claims, byID := indexClaims(claims)
	for _, c := range claims {
		if borrows(c, byID) {
			borrowed = append(borrowed, c)
		} else {
			ordinary = append(ordinary, c)
		}
	}
	return ordinary, borrowed
}

func isPreemptible(c Claim) bool { return c.Preemptible && !c.Abandoned }

func borrows(c Claim, byID map[string]Claim) bool {
	for range maxNesting {
		if isPreemptible(c) {
			return true
		}
		parent, found := byID[c.Within]
		if !found || c.Abandoned {
			return false
		}
		c = parent
	}
	return false
}

// noLimit is the room of a waiter that has no MaxGPUs.
const noLimit = math.MaxInt32

// room returns how many more GPUs the waiter's user may have. It is negative if the
// share has been lowered below what the user has.
func (w *queued) room() int {
	if w.MaxGPUs == nil {
		return noLimit
	}
	return *w.MaxGPUs - len(w.holding.gpus)
}

// cramped reports whether the waiter could start only on GPUs that its user has.
func (w *queued) cramped() bool { return w.Request.count() > w.room() }

func (w *queued) neverAllowed() bool { return w.MaxGPUs != nil && w.Request.count() > *w.MaxGPUs }

func (w *queued) isNew(l *load) bool { return w.holding.gpus[l.gpu.UUID] == 0 }

// withinShare narrows the GPUs that fit so that any choice among them is within the
// waiter's share.
func (w *queued) withinShare(fit []*load, links []Link) []*load {
	room := w.room()
	if room < 0 || w.behindOutgrown() {
		return nil
	}
	if !w.cramped() {
		return fit
	}
	fresh := filter(fit, w.isNew)
	var allowed []*load
	if room > 0 {
		allowed, _ = pick(fresh, links, min(room, max(1, len(fresh))))
	}
	return filter(fit, func(l *load) bool { return !w.isNew(l) || slices.Contains(allowed, l) })
}

// behindOutgrown reports whether the share is kept for an earlier waiter of the same
// user. A job that needs much of it would otherwise starve behind the user's own sweep.
func (w *queued) behindOutgrown() bool {
	earlier := w.holding.outgrown
	if earlier == nil || w.Last || w.MaxGPUs == nil {
		return false
	}
	return earlier.overdue || !earlier.Promoted.IsZero()
}

var errOverShare = &Refusal{Reason: "its user has a full share", OverShare: true}

// refuseShare is for a waiter that cannot start, and is cramped or behindOutgrown.
func (w *queued) refuseShare(explain bool) *Refusal {
	if !explain && !w.neverAllowed() {
		return errOverShare
	}
	needs := "the job needs " + text.Count(w.Request.count(), "GPU", "GPUs")
	refusal := &Refusal{OverShare: true, Never: w.neverAllowed()}
	switch {
	case refusal.Never:
		refusal.Reason = fmt.Sprintf("%s, and you may have %d at once", needs, *w.MaxGPUs)
	case w.cramped():
		refusal.Reason = fmt.Sprintf("%s, and you have %d of the %d that you may have at once", needs, len(w.holding.gpus), *w.MaxGPUs)
	default:
		refusal.Reason = fmt.Sprintf("an earlier job of yours waits for the %d GPUs that you may have at once", *w.MaxGPUs)
	}
	return refusal
}
