package supervisor

import (
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/service"
)

const (
	// maxLeftovers bounds the record of a job that forks without end.
	maxLeftovers = 100_000
	// maxListed keeps a list in the news within one write to the socket.
	maxListed = 200
)

// leftovers are the processes that had to be ended, besides the top one.
type leftovers struct {
	list      []Process
	listed    map[proc.ID]bool
	heldGPU   map[proc.ID]bool
	announced bool
}

func newLeftovers() leftovers {
	return leftovers{listed: map[proc.ID]bool{}, heldGPU: map[proc.ID]bool{}}
}

func (l *leftovers) noteHolder(id proc.ID) { l.heldGPU[id] = true }

func (l *leftovers) holders() (holders []Process) {
	for _, p := range l.list {
		if l.heldGPU[p.ID] {
			holders = append(holders, p)
		}
	}
	return holders
}

func (t *tree) noteLeftover(p proc.Stat) {
	l := &t.leftovers
	if p.PID == t.top || p.State == hiddenState || l.listed[p.ID] || len(l.list) >= maxLeftovers {
		return
	}
	if kind := service.Of(p); kind.EndsByItself() || kind == service.Attendant {
		return
	}
	l.listed[p.ID] = true
	l.list = append(l.list, describe(p))
}

// announceLeftovers tells of them once, if there are any.
func (t *tree) announceLeftovers() {
	l := &t.leftovers
	if l.announced || len(l.list) == 0 {
		return
	}
	l.announced = true
	e := Event{Kind: EndingLeftover, Count: len(l.list)}
	for _, p := range l.list[:min(len(l.list), maxListed)] {
		e.Names = append(e.Names, p.Name)
	}
	t.tell(news{Event: &e})
}
