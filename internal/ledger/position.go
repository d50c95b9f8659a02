package ledger

import (
	"errors"

	"github.com/gpurun/gpurun/placement"
)

const (
	// frontPlaces is how many waiters are the front of a queue. Those behind do less,
	// since there may be hundreds.
	frontPlaces = 8
	// Two waiters for each GPU are next in line: when the first starts, its successor
	// may have less time than the driver takes.
	nextPerGPU = 2
	maxNext    = 16
)

// A position is where a waiter stands in its queue.
type position struct {
	place int // from 1
	// next means that few of those before it could start.
	next      bool
	overShare bool
}

func (p position) atFront() bool { return p.place <= frontPlaces }

// positions returns the position of each turn's waiter.
func positions(snapshot placement.Snapshot, waiters []placement.Waiter, turns []placement.Turn) []position {
	byID := make(map[string]*placement.Waiter, len(waiters))
	for i, w := range waiters {
		byID[w.ID] = &waiters[i]
	}
	list := make([]position, len(turns))
	nextLeft := min(maxNext, nextPerGPU*len(snapshot.GPUs))
	nextInShare := map[int]int{}
	for i, turn := range turns {
		w := byID[turn.ID]
		refusal, refused := errors.AsType[*placement.Refusal](turn.Err)
		p := position{place: i + 1, overShare: refused && refusal.OverShare}
		switch {
		case w.Asleep:
		case p.overShare: // it follows its user's own jobs, and takes nobody else's turn
			nextInShare[w.User]++
			p.next = nextInShare[w.User] <= frontPlaces
		default:
			p.next = nextLeft > 0
			nextLeft--
		}
		list[i] = p
	}
	return list
}

// The bits of a message that is a position.
const (
	positionBit message = 1 << (31 - iota)
	nextBit
	overShareBit
	placeBits = overShareBit - 1
)

func (p position) message() message {
	m := positionBit | message(p.place)&placeBits
	if p.next {
		m |= nextBit
	}
	if p.overShare {
		m |= overShareBit
	}
	return m
}

func (m message) position() (_ position, isPosition bool) {
	return position{place: int(m & placeBits), next: m&nextBit != 0, overShare: m&overShareBit != 0}, m&positionBit != 0
}
