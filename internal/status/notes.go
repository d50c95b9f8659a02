package status

import (
	"slices"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// cardNotes say which GPUs are lent, held back or set aside. GPUs of which the same
// is true share a line.
func (s Status) cardNotes() []string {
	var notes []string
	gpus := map[string][]placement.GPU{}
	for _, g := range s.GPUs {
		for _, note := range s.notesOn(g) {
			if gpus[note] == nil {
				notes = append(notes, note)
			}
			gpus[note] = append(gpus[note], g.source)
		}
	}
	for i, note := range notes {
		notes[i] = placement.Describe(gpus[note]...) + ": " + note
	}
	return notes
}

func (s Status) notesOn(g GPU) (notes []string) {
	if g.Lent {
		notes = append(notes, "lent, and available to an ordinary job once the borrower has saved")
	}
	if g.HeldFor != nil {
		notes = append(notes, "held back for "+s.describeWaiter(*g.HeldFor))
	}
	return append(notes, g.Rules...)
}

func (s Status) describeWaiter(id string) string {
	i := slices.IndexFunc(s.Queue, func(j QueuedJob) bool { return j.ID == id })
	if i < 0 {
		return "another user's job"
	}
	j := s.Queue[i]
	description := j.User + "'s job " + j.ID
	if j.Name != nil {
		description += " (" + text.Cut(*j.Name, 24) + ")"
	}
	return description
}
