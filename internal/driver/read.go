package driver

import (
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

const (
	// slowCard is how long a card may take before the next is read beside it.
	slowCard = 100 * time.Millisecond
	// shortWait is for GPUs outside the focus, and for a card that is still busy
	// with an earlier query.
	shortWait = time.Second
)

func (lib *library) read(q Query, deadline time.Time) Reading {
	r := Reading{Unlisted: lib.unlisted}
	r.GPUs = lib.readCards(q, deadline)
	r.Links = lib.links(q.Links)
	r.ForeignPIDs = lib.pids.translate(r.GPUs, lib.hostPIDs())
	r.Unsized = lib.unsized()
	r.MPS = lib.sawMPS.Load() || mpsConfigured()
	hasMIG := slices.ContainsFunc(r.GPUs, func(g placement.GPU) bool { return g.MIG != nil })
	r.ManyInstances = hasMIG && !lib.olderThan(570, 0)
	if q.Depth == Full {
		r.Version = lib.version()
	}
	r.Finished = proc.Uptime()
	return r
}

// readCards takes the cards one after another, since the driver serves one call
// at a time. A card that is slow or stuck does not hold up the rest.
func (lib *library) readCards(q Query, deadline time.Time) []placement.GPU {
	cards := slices.Clone(lib.cards)
	if q.Only != nil {
		cards = slices.DeleteFunc(cards, func(c *card) bool { return !slices.Contains(q.Only, c.index) })
	}
	if len(cards) == 0 {
		return nil
	}
	b := newBatch(cards, q)
	began := time.Now()
	for {
		go b.work()
		select {
		case <-b.finished:
			return b.gpus()
		case <-time.After(slowCard):
		}
		worthWaiting := time.Since(began) < shortWait || lib.mayHaveFocus(b.pending(), q.Focus)
		if !worthWaiting || time.Now().After(deadline) {
			return b.gpus()
		}
	}
}

// mayHaveFocus reports whether a GPU that matters may be on one of cards.
func (lib *library) mayHaveFocus(cards []*card, focus []string) bool {
	if len(focus) == 0 {
		return true
	}
	return slices.ContainsFunc(focus, func(uuid string) bool {
		c := lib.find(uuid)
		return c == nil || slices.Contains(cards, c)
	})
}

// A batch is the cards of one query. Any number of goroutines may work on it.
type batch struct {
	cards    []*card
	query    Query
	results  []atomic.Pointer[[]placement.GPU]
	todo     chan int // indices into cards
	left     atomic.Int32
	finished chan struct{}
}

func newBatch(cards []*card, q Query) *batch {
	b := &batch{
		cards: cards, query: q, results: make([]atomic.Pointer[[]placement.GPU], len(cards)),
		todo: make(chan int, len(cards)), finished: make(chan struct{}),
	}
	for i := range cards {
		b.todo <- i
	}
	close(b.todo)
	b.left.Store(int32(len(cards)))
	return b
}

func (b *batch) work() {
	for i := range b.todo {
		gpus := b.cards[i].read(b.query)
		b.results[i].Store(&gpus)
		left := b.left.Add(-1)
		if left == 0 {
			close(b.finished)
		}
	}
}

func (b *batch) pending() (cards []*card) {
	for i, c := range b.cards {
		if b.results[i].Load() == nil {
			cards = append(cards, c)
		}
	}
	return cards
}

// gpus returns the results so far, with the other cards as silent.
func (b *batch) gpus() (all []placement.GPU) {
	for i, c := range b.cards {
		if gpus := b.results[i].Load(); gpus != nil {
			all = append(all, *gpus...)
		} else {
			all = append(all, c.failed(placement.Silent)...)
		}
	}
	return all
}

func mpsConfigured() bool {
	_, err := os.Lstat("/tmp/nvidia-mps/control")
	return os.Getenv("CUDA_MPS_PIPE_DIRECTORY") != "" || !errors.Is(err, os.ErrNotExist)
}
