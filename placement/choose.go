package placement

import (
	"fmt"
	"math"
	"slices"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// A Size is an amount of memory on each GPU.
type Size struct {
	Bytes    int64
	Fraction float64 // of the card's total; used instead of Bytes if not zero
}

// On returns the size in bytes on g.
func (s Size) On(g GPU) int64 {
	if s.Fraction > 0 {
		return int64(math.Ceil(s.Fraction * float64(max(0, g.Total))))
	}
	return s.Bytes
}

func (s Size) String() string {
	if s.Fraction > 0 {
		return fmt.Sprintf("%.4g%%", s.Fraction*100)
	}
	return text.Bytes(s.Bytes)
}

// A Request is what a job asks for.
type Request struct {
	// Among are the UUIDs to choose from, in the order that the job should see
	// them. Nil means every GPU.
	Among []string
	// Count is how many GPUs, all or none. Zero means one.
	Count int
	// Need must be available on each.
	Need Size
	// Reserve keeps Need from later jobs.
	Reserve bool
	// Exclusive asks for idle GPUs, and keeps later jobs off them.
	Exclusive bool
	// Within is the claim of the job that makes the request, if any.
	Within string
}

// String says what is asked for: "2 idle GPUs", "a GPU with 6 GiB free".
func (r Request) String() string {
	noun := "a GPU"
	switch {
	case r.Count > 1 && r.Exclusive:
		noun = fmt.Sprintf("%d idle GPUs", r.Count)
	case r.Count > 1:
		noun = fmt.Sprintf("%d GPUs", r.Count)
	case r.Exclusive:
		noun = "an idle GPU"
	}
	if r.Exclusive && !r.Reserve {
		return noun
	}
	return fmt.Sprintf("%s with %s free", noun, r.Need)
}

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
	// Never means that no job's ending would help.
	Never  bool
	Reason string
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
	return choose(newFamily(claims, r.Within).loads(s), s.Links, r)
}

func choose(loads []load, links []Link, r Request) (Choice, error) {
	offered := r.offered(loads)
	picked, tied := pick(r.fitting(offered), links, r.count())
	c := r.grant(offered, picked)
	c.Tied = tied
	for _, l := range offered {
		c.Ratings = append(c.Ratings, Rating{GPU: l.gpu, Available: l.available, Reason: r.explain(*l, picked)})
	}
	if picked == nil {
		return c, r.refuse(offered)
	}
	return c, nil
}

func (r Request) count() int { return max(1, r.Count) }

func (r Request) offered(loads []load) []*load {
	var offered []*load
	if r.Among == nil {
		for i := range loads {
			offered = append(offered, &loads[i])
		}
	}
	for _, uuid := range r.Among {
		i := slices.IndexFunc(loads, func(l load) bool { return l.gpu.UUID == uuid })
		if i >= 0 && !slices.Contains(offered, &loads[i]) {
			offered = append(offered, &loads[i])
		}
	}
	return offered
}

func (r Request) fitting(offered []*load) []*load {
	return slices.DeleteFunc(slices.Clone(offered), func(l *load) bool { return r.obstacle(*l) != none })
}

// possible reports whether enough GPUs would fit if they were empty.
func (r Request) possible(offered []*load) bool {
	n := 0
	for _, l := range offered {
		if !r.obstacle(*l).lasting() {
			n++
		}
	}
	return n >= r.count()
}

func (r Request) grant(offered, picked []*load) (c Choice) {
	for _, l := range offered {
		if slices.Contains(picked, l) {
			c.GPUs = append(c.GPUs, l.gpu)
			c.Shares = append(c.Shares, Share{UUID: l.gpu.UUID, Reserved: r.reservation(l.gpu)})
		}
	}
	return c
}

func (r Request) reservation(g GPU) int64 {
	if !r.Reserve {
		return 0
	}
	return r.Need.On(g)
}

// An obstacle keeps a request off a GPU. Those before claimed are for good.
type obstacle int

const (
	none obstacle = iota
	faulty
	unreadable
	partitioned
	tooSmall
	unknowable
	claimed
	singleUser
	notIdle
	tooFull
	awaited
)

func (o obstacle) lasting() bool { return o != none && o < claimed }

func (r Request) obstacle(l load) obstacle {
	g, need := l.gpu, r.Need.On(l.gpu)
	switch {
	case g.Fault != "":
		return faulty
	case l.available == Unknown:
		return unreadable
	case g.MIG != nil && r.count() > 1:
		return partitioned
	case need > l.capacity:
		return tooSmall
	case r.Exclusive && g.Unified && !g.Listed:
		return unknowable
	case l.exclusive:
		return claimed
	case g.OneProcess && !l.idle():
		return singleUser
	case r.Exclusive && !l.idle():
		return notIdle
	case need > l.available:
		return tooFull
	case l.awaited:
		return awaited
	}
	return none
}
