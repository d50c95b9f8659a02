package placement

import (
	"fmt"
	"math"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// A Size is an amount of memory on each GPU.
type Size struct {
	Bytes    int64
	Fraction float64 // of the card; used instead of Bytes if not zero
}

// On returns the size in bytes on g. A fraction is one of g.Total.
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
	// Avoid are the UUIDs of failing GPUs, the worst first. Each is passed over, even for
	// a busy one, unless the request could then never be met.
	Avoid []string
	// Count is how many GPUs, all or none. Zero means one.
	Count int
	// Need must be available on each. A fraction leaves out the memory that the
	// driver keeps for itself, so that an idle GPU has room for two halves.
	Need Size
	// Reserve keeps Need from later jobs.
	Reserve bool
	// Exclusive asks for idle GPUs, and keeps later jobs off them.
	Exclusive bool
	// Within is the claim of the job that makes the request, if any.
	Within string
	// AmongSiblings narrows Exclusive where that job shares its GPUs: it is then
	// enough that no other job inside it is on them.
	AmongSiblings bool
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

func (r Request) count() int { return max(1, r.Count) }

// need returns the bytes that the request wants on g, and the fewest that will do.
func (r Request) need(g GPU) (wanted, least int64) {
	if r.Need.Fraction <= 0 {
		return r.Need.Bytes, r.Need.Bytes
	}
	// Rounding down lets fractions that add up to one fit together.
	wanted = max(1, int64(r.Need.Fraction*float64(g.usable())))
	// No real card is ever quite empty, so the last of them may come out short.
	return wanted, wanted - min(g.idleUse(), wanted/4)
}

// reservation returns what the request would reserve on a GPU that fits it.
func (r Request) reservation(l load) int64 {
	if !r.Reserve {
		return 0
	}
	wanted, _ := r.need(l.gpu)
	return min(wanted, l.available)
}
