package launch

import (
	"fmt"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// After its first few lines a waiter says another only once it has waited several times
// as long, so that a week's wait takes a dozen.
const (
	freeLines  = 4
	quietRatio = 3
	leastQuiet = time.Minute
)

// A queueLine shows a waiter's place: as one live line on a terminal, and otherwise
// as a line when it changes.
type queueLine struct {
	log   *ui.Log
	now   func() time.Time
	id    string
	since time.Time

	mu         sync.Mutex
	place      int
	wants      string
	news       blockage
	redraw     *time.Timer
	stopped    bool
	lines      int
	quietUntil time.Time
}

// blocked keeps its news for the move that follows, so that a log gets one line.
func (q *queueLine) blocked(e machine.Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.news = blockageOf(e, q.now())
}

func (q *queueLine) moved(place int, wants string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	news := q.news
	if place == q.place && news.text == "" {
		return
	}
	q.place, q.wants, q.news = place, wants, blockage{}
	if q.log.CanRedraw() {
		if news.text != "" && q.hasLineLeft() {
			q.log.Info("queued", news.text, news.values...)
		}
		q.draw()
		return
	}
	if !q.hasLineLeft() {
		return
	}
	line := q.text()
	if news.text != "" {
		line += "; " + news.text
	}
	q.log.Info("queued", line, append(news.values, ui.Field("place", place), ui.Field("wants", wants))...)
}

func (q *queueLine) hasLineLeft() bool {
	now := q.now()
	if q.lines >= freeLines && now.Before(q.quietUntil) {
		return false
	}
	q.lines++
	q.quietUntil = now.Add(max(leastQuiet, quietRatio*now.Sub(q.since)))
	return true
}

func (q *queueLine) text() string {
	waited := q.now().Sub(q.since).Truncate(time.Second)
	return fmt.Sprintf("job %s is #%d in line (%s) for %s", q.id, q.place, text.Duration(waited), q.wants)
}

func (q *queueLine) draw() {
	q.log.Live(q.text())
	if q.redraw != nil {
		q.redraw.Stop()
	}
	q.redraw = time.AfterFunc(time.Second, q.tick)
}

func (q *queueLine) tick() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.stopped && q.log.CanRedraw() {
		q.draw()
	}
}

func (q *queueLine) stop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stopped = true
	q.log.Live("")
}
