package totals

import (
	"hash/maphash"
	"math"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/internal/usage"
	"github.com/gpurun/gpurun/placement"
)

// Figures are the totals of one user, GPU or day. What is not known is nil.
type Figures struct {
	Jobs int `json:"jobs"`
	// GPUSeconds is the time in which each GPU had at least one of the jobs.
	GPUSeconds float64 `json:"gpu_seconds"`
	// GiBSeconds takes, for each job and GPU, the larger of its reservation and its peak.
	GiBSeconds    *float64 `json:"gib_seconds"`
	WaitedSeconds float64  `json:"waited_seconds"`
	Reserved      float64  `json:"reserved_gib_seconds"`
	// Unused is the part of Reserved that is known to lie above the peak.
	Unused      *float64 `json:"unused_gib_seconds"`
	Utilization *float64 `json:"utilization_percent"`
	// Unmeasured counts the jobs with a peak that is not known.
	Unmeasured      int     `json:"unmeasured_jobs"`
	BorrowedSeconds float64 `json:"borrowed_seconds"`
	Restarts        int     `json:"restarts"`
}

// A sum gathers the parts of runs that fall to one row.
type sum struct {
	jobs, unmeasured jobCount
	held             map[string]*holding // by UUID
	memory, unused   partial
	reserved, waited float64
	restarts         int
	// busy is percent times seconds, over the seconds in which that was known.
	busy, busySeconds float64
}

// A holding is when a GPU had jobs.
type holding struct{ all, borrowed union }

// add takes the part of a run that lies on some of its cards and within bounds.
func (s *sum) add(run usage.Run, cards []usage.Card, bounds span) {
	whole := spanOfRun(run)
	part := whole.within(bounds)
	for _, c := range cards {
		h := s.holding(c.UUID)
		h.all.add(part)
		if run.Borrowed {
			h.borrowed.add(part)
		}
	}
	// The outer job's figures include these.
	if run.Nested {
		return
	}
	s.jobs.add(run)
	if slices.ContainsFunc(cards, hasNoPeak) {
		s.unmeasured.add(run)
	}
	for _, c := range cards {
		s.addCard(c, part.seconds())
	}
	startsHere := part.from == whole.from
	if startsHere {
		s.waited += run.Waited.Seconds()
		s.restarts += min(run.Restarts, 1)
	}
}

func hasNoPeak(c usage.Card) bool { return c.Peak == placement.Unknown }

func (s *sum) holding(uuid string) *holding {
	h := s.held[uuid]
	if h == nil {
		h = &holding{}
		s.held[strings.Clone(uuid)] = h
	}
	return h
}

func (s *sum) addCard(c usage.Card, seconds float64) {
	overTime := func(bytes int64) float64 { return float64(bytes) / float64(text.GiB) * seconds }
	measured := !hasNoPeak(c)
	s.memory.add(overTime(max(c.Reserved, c.Peak)), measured || c.Reserved > 0)
	if c.Reserved > 0 {
		s.reserved += overTime(c.Reserved)
		s.unused.add(overTime(max(0, c.Reserved-c.Peak)), measured)
	}
	if c.Utilization != placement.Unknown {
		s.busy += float64(c.Utilization) * seconds
		s.busySeconds += seconds
	}
}

func (s *sum) figures() Figures {
	f := Figures{
		Jobs: s.jobs.count(), Unmeasured: s.unmeasured.count(), Restarts: s.restarts,
		GiBSeconds: s.memory.total(), Unused: s.unused.total(), Reserved: round(s.reserved), WaitedSeconds: round(s.waited),
	}
	for _, h := range s.held {
		f.GPUSeconds = round(f.GPUSeconds + h.all.seconds())
		f.BorrowedSeconds = round(f.BorrowedSeconds + h.borrowed.seconds())
	}
	if s.busySeconds > 0 {
		f.Utilization = new(round(s.busy / s.busySeconds))
	}
	return f
}

func round(x float64) float64 { return math.Round(x*1000) / 1000 }

// A partial is a sum of which some terms may be unknown.
type partial struct {
	sum                  float64
	anyKnown, anyUnknown bool
}

func (p *partial) add(term float64, known bool) {
	if !known {
		p.anyUnknown = true
		return
	}
	p.anyKnown = true
	p.sum += term
}

// total is the sum of the known terms, or nil if there were only unknown ones.
func (p partial) total() *float64 {
	if p.anyUnknown && !p.anyKnown {
		return nil
	}
	return new(round(p.sum))
}

// A jobCount counts a borrower once, however many runs it had.
type jobCount struct {
	ordinary  int
	borrowers []uint64 // hashes, since a year's IDs would fill the memory
}

var seed = maphash.MakeSeed()

func (c *jobCount) add(run usage.Run) {
	if !run.Borrowed {
		c.ordinary++
		return
	}
	c.borrowers = append(c.borrowers, maphash.String(seed, run.ID)+uint64(run.User))
}

func (c *jobCount) count() int {
	slices.Sort(c.borrowers)
	c.borrowers = slices.Compact(c.borrowers)
	return c.ordinary + len(c.borrowers)
}
