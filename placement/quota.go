package placement

import (
	"fmt"
	"math"
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A userGPUs is what one user has while a schedule is being made.
type userGPUs struct {
	// gpus counts, by UUID, the user's jobs that are on a GPU or are about to be.
	gpus map[string]int
	// awaited counts the GPUs that are held back for the user's waiters.
	awaited int
	// oversized is the user's first waiter that is over the quota.
	oversized *queued
}

func newUserGPUs(claims []Claim, user int) *userGPUs {
	u := &userGPUs{gpus: map[string]int{}}
	for _, c := range claims {
		if c.User == user {
			u.add(c.Shares)
		}
	}
	return u
}

func (u *userGPUs) add(shares []Share) {
	for _, share := range shares {
		u.gpus[share.UUID]++
	}
}

// owe counts GPUs for a waiter until its turn, so that no other of the user's takes
// its part of the quota.
func (u *userGPUs) owe(uuids []string) {
	for _, uuid := range uuids {
		u.gpus[uuid]++
	}
}

func (u *userGPUs) settle(uuids []string) {
	for _, uuid := range uuids {
		u.gpus[uuid]--
		if u.gpus[uuid] == 0 {
			delete(u.gpus, uuid)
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
		if isWithin(c, byID, isPreemptible) {
			borrowed = append(borrowed, c)
		} else {
			ordinary = append(ordinary, c)
		}
	}
	return ordinary, borrowed
}

func isPreemptible(c Claim) bool { return c.Preemptible && !c.Abandoned }

// isWithin reports whether c matches, or was launched by a job that does.
func isWithin(c Claim, byID map[string]Claim, match func(Claim) bool) bool {
	for range maxNesting {
		if match(c) {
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
// quota has been lowered below what the user has.
func (w *queued) room() int {
	if w.MaxGPUs == nil {
		return noLimit
	}
	return *w.MaxGPUs - len(w.userGPUs.gpus)
}

// exceedsQuota reports whether the waiter could start only on GPUs that its user has.
func (w *queued) exceedsQuota() bool { return w.Request.count() > w.room() }

func (w *queued) neverAllowed() bool { return w.MaxGPUs != nil && w.Request.count() > *w.MaxGPUs }

func (w *queued) isNew(l *load) bool { return w.userGPUs.gpus[l.gpu.UUID] == 0 }

// withinQuota narrows the GPUs that fit so that any choice among them is within the
// waiter's quota.
func (w *queued) withinQuota(fit []*load, links []Link) []*load {
	room := w.room()
	if room < 0 || w.behindOversized() {
		return nil
	}
	if !w.exceedsQuota() {
		return fit
	}
	fresh := lists.Filter(fit, w.isNew)
	var allowed []*load
	if room > 0 {
		allowed, _ = pick(fresh, links, min(room, max(1, len(fresh))))
	}
	return lists.Filter(fit, func(l *load) bool { return !w.isNew(l) || slices.Contains(allowed, l) })
}

// behindOversized reports whether the quota is kept for an earlier waiter of the same
// user. A job that needs much of it would otherwise starve behind the user's own sweep.
func (w *queued) behindOversized() bool {
	earlier := w.userGPUs.oversized
	if earlier == nil || w.Last || w.MaxGPUs == nil {
		return false
	}
	return earlier.overdue || !earlier.Promoted.IsZero()
}

var errOverQuota = &Refusal{Reason: "its user has a full share", OverQuota: true}

// refuseQuota is for a waiter that cannot start, and exceeds its quota or is behind one that does.
func (w *queued) refuseQuota(explain bool) *Refusal {
	if !explain && !w.neverAllowed() {
		return errOverQuota
	}
	needs := "the job needs " + text.Count(w.Request.count(), "GPU", "GPUs")
	refusal := &Refusal{OverQuota: true, Never: w.neverAllowed()}
	switch {
	case refusal.Never:
		refusal.Reason = fmt.Sprintf("%s, and you may have %d at once", needs, *w.MaxGPUs)
	case w.exceedsQuota():
		refusal.Reason = fmt.Sprintf("%s, and you have %d of the %d that you may have at once", needs, len(w.userGPUs.gpus), *w.MaxGPUs)
	default:
		refusal.Reason = fmt.Sprintf("an earlier job of yours waits for the %d GPUs that you may have at once", *w.MaxGPUs)
	}
	return refusal
}
