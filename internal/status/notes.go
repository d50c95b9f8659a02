package status

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// cardNotes say which GPUs are failing, lent, held back or set aside.
func (s Status) cardNotes() []string {
	return slices.Concat(s.notes(s.failingNotes), s.notes(lentNote), s.notes(s.heldNote), s.notes(ruleNotes))
}

// notes gives one line to the GPUs of which the same is said.
func (s Status) notes(about func(GPU) []string) (lines []string) {
	gpus := map[string][]placement.GPU{}
	for _, g := range s.GPUs {
		for _, note := range about(g) {
			if gpus[note] == nil {
				lines = append(lines, note)
			}
			gpus[note] = append(gpus[note], g.source)
		}
	}
	for i, note := range lines {
		lines[i] = placement.Describe(gpus[note]...) + ": " + note
	}
	return lines
}

// ruleNotes gives a rule's reason a line of its own, where a narrow screen does not cut it off.
func ruleNotes(g GPU) (notes []string) {
	for _, rule := range g.Rules {
		notes = append(notes, strings.SplitN(rule, ": ", 2)...)
	}
	return notes
}

func lentNote(g GPU) []string {
	if !g.Lent {
		return nil
	}
	return []string{"lent; an ordinary job can start there once the borrower has saved"}
}

// heldNote names all the jobs of a user for which GPUs are held back, so that a sweep
// takes one line.
func (s Status) heldNote(g GPU) []string {
	if g.HeldFor == nil {
		return nil
	}
	waiter, isListed := lists.Find(s.Queue, func(j QueuedJob) bool { return j.ID == *g.HeldFor })
	if !isListed {
		return []string{"held back for another user"}
	}
	var ids []string
	for _, j := range s.Queue {
		holdsBack := slices.ContainsFunc(s.GPUs, func(other GPU) bool { return text.OrEmpty(other.HeldFor) == j.ID })
		if holdsBack && j.uid == waiter.uid && j.Preemptible == waiter.Preemptible {
			ids = append(ids, j.ID)
		}
	}
	note := "held back for " + waiter.User
	// A borrower keeps no ordinary job off a GPU.
	if waiter.Preemptible {
		note = "to be lent next to " + waiter.User
	}
	switch {
	case len(ids) > 1:
		note += "'s jobs " + text.List(ids, 2)
	case waiter.Name != nil:
		note += "'s job " + waiter.ID + " (" + text.Cut(*waiter.Name, 24) + ")"
	default:
		note += "'s job " + waiter.ID
	}
	return []string{note}
}
