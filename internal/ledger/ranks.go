package ledger

import "github.com/gpurun/gpurun/placement"

// A rank is a task of a Slurm step that takes the step's whole allocation. The ranks
// of one step are one program, and divide the GPUs among themselves.
type rank struct {
	step, number string
	user         int
}

func (e Entry) rank() rank { return rank{step: e.Slurm, number: e.Rank, user: e.User} }

// isSibling is false of two launches by one task, which take turns as any do.
func (r rank) isSibling(other rank) bool {
	sameStep := r.step == other.step && r.user == other.user
	return sameStep && other.number != "" && other.number != r.number
}

// join chooses for a rank as if its running siblings, and their memory, were not
// there. It reports false if there are none, or if the request does not fit even so.
func (s State) join(r rank, request placement.Request, snapshot placement.Snapshot) (placement.Choice, bool) {
	if r.number == "" {
		return placement.Choice{}, false
	}
	var siblings []endingJob
	for _, e := range s.Jobs {
		if r.isSibling(e.rank()) {
			siblings = append(siblings, endingJob{Entry: e})
		}
	}
	if len(siblings) == 0 {
		return placement.Choice{}, false
	}
	emptied, claims := without(siblings, snapshot, s.claims(snapshot, r.step))
	request.Within = s.queueOf(r.step, request.Within).within
	choice, err := placement.Choose(emptied, claims, request)
	if err != nil {
		return placement.Choice{}, false
	}
	// The job's verdict needs the GPUs as they really are.
	for i, g := range choice.GPUs {
		choice.GPUs[i], _ = snapshot.Find(g.UUID)
	}
	return choice, true
}
