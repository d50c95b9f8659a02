package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// queue waits for the launch's turn, after an attempt that was refused.
func (r *run) queue(ctx context.Context, a attempt, refusal error) (attempt, error) {
	waiting := ctx
	if r.waitTimeout >= 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithDeadline(ctx, r.arrived.Add(r.waitTimeout))
		defer cancel()
	}
	if r.waitTimeout == 0 {
		return a, refusal
	}
	if waiting.Err() != nil {
		return a, r.gaveUp(refusal)
	}
	ticket := r.ledger.Enqueue(a.snapshot, a.applicant)
	defer ticket.Leave()
	if a.Unusable != nil {
		log.Warn("state", fmt.Sprintf("%v; waiting without a place in the queue", a.Unusable))
	}
	details, _ := inTheWay(a, false)
	for _, line := range details {
		log.Info("detail", line)
	}
	line := &progress{since: r.arrived, id: r.id, wants: a.applicant.Request.String() + a.target.suffix()}
	defer line.stop()

	source := ledger.Source{
		Read: func(ctx context.Context) (placement.Snapshot, error) {
			reading, err := r.driver.Read(ctx, driver.Query{})
			return reading.Snapshot, err
		},
		Rest: r.driver.Close,
	}
	for mayFitLater(refusal) {
		// A waiter is one sleeping process.
		r.dropKeeper()
		line.moved(a.Place)
		if err := ticket.Wait(waiting, source, line.moved); errors.Is(err, context.DeadlineExceeded) {
			return a, r.gaveUp(refusal)
		} else if err != nil {
			return a, err
		}
		a, refusal = r.try(ctx, driver.Normal)
	}
	return a, refusal
}

func (r *run) gaveUp(refusal error) error {
	return fmt.Errorf("gave up after waiting %s: %w", text.Duration(r.waitTimeout), refusal)
}

// progress shows a waiter's place: as one live line on a terminal, and otherwise
// as a line whenever it changes.
type progress struct {
	since     time.Time
	id, wants string

	mu     sync.Mutex
	place  int
	redraw *time.Timer
	done   bool
}

func (p *progress) moved(place int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if place == p.place {
		return
	}
	if p.place = place; !p.draw() {
		log.Info("queued", p.text())
	}
}

func (p *progress) text() string {
	waited := text.Duration(time.Since(p.since).Truncate(time.Second))
	return fmt.Sprintf("job %s is #%d in line (%s) for %s", p.id, p.place, waited, p.wants)
}

func (p *progress) draw() bool {
	if p.done || !log.CanRedraw() {
		return false
	}
	log.Live(p.text())
	if p.redraw != nil {
		p.redraw.Stop()
	}
	p.redraw = time.AfterFunc(time.Second, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.draw()
	})
	return true
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done = true
	log.Live("")
}
