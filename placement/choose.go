package placement

import (
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
)

// A Choice is the answer to a request.
type Choice struct {
	// GPUs is empty if the request was refused.
	GPUs []GPU
	// Shares is the claim that the job should make.
	Shares []Share
	// Ratings says how each of the requested GPUs fared.
	Ratings []Rating
	// Tied, if not empty, are GPUs whose links would have decided the choice.
	// Links are slow to read: add them to the snapshot now and choose again.
	Tied []string
}

// A Rating is why one GPU won or lost.
type Rating struct {
	GPU       GPU
	Available int64 // or Unknown
	Reason    string
}

// A Refusal is the error for a request that cannot be met.
type Refusal struct {
	// Never means that waiting for other jobs to end is no remedy.
	Never  bool
	Reason string
	// OverQuota means that [Waiter.MaxGPUs] is the cause.
	OverQuota bool
}

func (r *Refusal) Error() string { return r.Reason }

// Choose picks GPUs for a request. The error is a *Refusal, and comes with the
// Ratings.
//
// The GPU with the most available memory wins. A job that reserved nothing and
// has not settled counts as an equal sharer of its card. Near ties go to the
// less busy GPU, then to the higher index. Several GPUs are of one model if
// possible, and near ties among them go to the best connected.
func Choose(s Snapshot, claims []Claim, r Request) (Choice, error) {
	loads := newClaimTree(claims, r.Within).loads(s)
	r = r.avoiding(loads)
	offered := r.offered(loads)
	choice := r.choose(offered, r.fitting(offered), s.Links)
	if len(choice.GPUs) == 0 {
		return choice, r.refuse(offered)
	}
	return choice, nil
}

// choose picks among fit, and rates all that were offered.
func (r Request) choose(offered, fit []*load, links []Link) Choice {
	picked, tied := pick(slices.Clone(fit), links, r.count())
	choice := r.grant(offered, picked)
	choice.Tied = tied
	for _, l := range offered {
		rating := Rating{GPU: l.gpu, Available: l.available, Reason: r.explain(*l, picked)}
		allowed := slices.ContainsFunc(fit, func(f *load) bool { return f.gpu.SharesMemory(l.gpu) })
		if r.obstacle(*l) == none && !allowed {
			rating.Reason = r.why(*l) + ": it would be over your share"
		}
		choice.Ratings = append(choice.Ratings, rating)
	}
	return choice
}

// offered returns the GPUs that the request may choose from, in its order.
func (r Request) offered(loads []*load) []*load {
	if r.Among == nil {
		return loads
	}
	var offered []*load
	for _, uuid := range r.Among {
		i := slices.IndexFunc(loads, func(l *load) bool { return l.gpu.UUID == uuid })
		if i < 0 {
			// A card that is lost may no longer tell its UUID. A refusal should name it.
			i = slices.IndexFunc(loads, func(l *load) bool { return l.gpu.UUID == "" && l.gpu.Fault != "" && !slices.Contains(offered, l) })
		}
		if i >= 0 && !slices.Contains(offered, loads[i]) {
			offered = append(offered, loads[i])
		}
	}
	return offered
}

// fitting returns the GPUs that the request could have now.
func (r Request) fitting(offered []*load) []*load {
	return onePerMemory(lists.Filter(offered, func(l *load) bool { return r.obstacle(*l) == none }))
}

// possible reports whether enough GPUs would fit if they were empty.
func (r Request) possible(offered []*load) bool {
	suitable := lists.Filter(offered, func(l *load) bool { return !r.obstacle(*l).lasting() })
	return len(onePerMemory(suitable)) >= r.count()
}

// onePerMemory keeps, of the compute instances of each GPU instance, the one with
// the fewest jobs. CUDA shows a job only one of them.
func onePerMemory(loads []*load) []*load {
	kept := make([]*load, 0, len(loads))
	for _, l := range loads {
		twin := -1
		if l.gpu.MIG != nil {
			twin = slices.IndexFunc(kept, func(k *load) bool { return k.gpu.SharesMemory(l.gpu) })
		}
		switch {
		case twin < 0:
			kept = append(kept, l)
		case l.jobsOnCores < kept[twin].jobsOnCores:
			kept[twin] = l
		}
	}
	return kept
}

// grant lists the picked GPUs in the order in which they were offered.
func (r Request) grant(offered, picked []*load) Choice {
	var choice Choice
	for _, l := range offered {
		if !slices.Contains(picked, l) {
			continue
		}
		share := Share{UUID: l.gpu.UUID, Reserved: r.reservation(*l)}
		choice.GPUs = append(choice.GPUs, l.gpu)
		choice.Shares = append(choice.Shares, share)
	}
	return choice
}

// avoiding returns the request with those of Avoid that it can do without, taken in order.
func (r Request) avoiding(loads []*load) Request {
	if len(r.Avoid) == 0 {
		return r
	}
	wished, left := r.Avoid, r.offered(loads)
	r.Avoid = nil
	for _, uuid := range wished {
		others := lists.Filter(left, func(l *load) bool { return l.gpu.UUID != uuid })
		if r.possible(others) {
			r.Avoid, left = append(r.Avoid, uuid), others
		}
	}
	return r
}

func (r Request) avoids(l load) bool { return slices.Contains(r.Avoid, l.gpu.UUID) }
