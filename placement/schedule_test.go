package placement

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// A lab plays jobs through Schedule on a virtual clock.
type lab struct {
	snapshot Snapshot
	now      int
	waiters  []Waiter
	claims   []Claim
	lasts    map[string]int // ticks, and once a job has started the tick of its end
	served   map[int]time.Time
	started  []string
	// onStart sees each job as it leaves the queue.
	onStart func(Waiter, Turn)
}

func newLab(n int) *lab {
	return &lab{snapshot: Snapshot{GPUs: cards(n)}, lasts: map[string]int{}, served: map[int]time.Time{}}
}

func (l *lab) submit(user int, r Request, ticks int) string {
	id := fmt.Sprint(len(l.lasts))
	l.waiters = append(l.waiters, Waiter{ID: id, User: user, Since: time.Unix(int64(len(l.lasts)), 0), Request: r})
	l.lasts[id] = ticks
	return id
}

func (l *lab) waiter(id string) *Waiter {
	return &l.waiters[slices.IndexFunc(l.waiters, func(w Waiter) bool { return w.ID == id })]
}

func (l *lab) tick() {
	l.now++
	l.claims = slices.DeleteFunc(l.claims, func(c Claim) bool { return l.lasts[c.ID] <= l.now })
	for i, w := range l.waiters {
		l.waiters[i].Served = l.served[w.User]
	}
	for _, turn := range Schedule(l.snapshot, l.claims, l.waiters, "") {
		if turn.Err != nil {
			continue
		}
		w := *l.waiter(turn.ID)
		if l.onStart != nil {
			l.onStart(w, turn)
		}
		for _, id := range turn.Passes {
			l.waiter(id).Passed++
		}
		l.claims = append(l.claims, Claim{ID: w.ID, User: w.User, Shares: turn.Choice.Shares, Exclusive: w.Request.Exclusive})
		l.waiters = slices.DeleteFunc(l.waiters, func(other Waiter) bool { return other.ID == w.ID })
		l.lasts[w.ID] += l.now
		l.served[w.User] = time.Unix(int64(len(l.started)), 0)
		l.started = append(l.started, w.ID)
	}
}

func sized(gibs int64) Request { return Request{Need: Size{Bytes: gibs * gib}, Reserve: true} }

func TestAFirstWaiterIsPassedNoMoreOftenThanThereAreCards(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 5).Draw(t, "cards")
		l := newLab(n)
		// Every job may use every card, so each one that passes may be a delay.
		passes := map[string]int{}
		l.onStart = func(started Waiter, _ Turn) {
			seen := map[int]bool{}
			for _, w := range l.waiters {
				if !seen[w.User] && w.Since.Before(started.Since) {
					passes[w.ID]++
				}
				seen[w.User] = true
				if passes[w.ID] > n {
					t.Fatalf("%d later jobs have passed waiter %s", passes[w.ID], w.ID)
				}
			}
		}
		for range rapid.IntRange(1, 60).Draw(t, "jobs") {
			r := sized(rapid.SampledFrom([]int64{2, 2, 7, 20}).Draw(t, "GiB"))
			r.Count = min(n, rapid.SampledFrom([]int{1, 1, 1, 2, 4}).Draw(t, "count"))
			r.Exclusive = rapid.IntRange(0, 2).Draw(t, "exclusive") == 0
			l.submit(rapid.IntRange(0, 3).Draw(t, "user"), r, rapid.SampledFrom([]int{1, 1, 2, 3, 40}).Draw(t, "ticks"))
			if rapid.IntRange(0, 2).Draw(t, "pause") == 0 {
				l.tick()
			}
		}
		for len(l.waiters) > 0 {
			l.tick()
			if len(l.claims) == 0 {
				t.Fatalf("%d jobs wait on an empty machine", len(l.waiters))
			}
		}
	})
}

func TestAnOverdueWaiterGetsWhicheverCardsComeFreeFirst(t *testing.T) {
	l := newLab(4)
	long := sized(2)
	long.Among = UUIDs(l.snapshot.GPUs[:1])
	l.submit(0, long, 1000)
	l.submit(1, Request{Exclusive: true}, 3)
	l.submit(2, Request{Exclusive: true}, 4)
	l.tick()
	big := l.submit(0, Request{Count: 2, Exclusive: true}, 1)
	for i := range 20 {
		l.submit(1+i%2, Request{Exclusive: true}, 2)
	}
	for !slices.Contains(l.started, big) {
		l.tick()
	}
	if passed := slices.Index(l.started, big) - 3; passed > 4 || l.now > 20 {
		t.Fatalf("it started at tick %d, after %d later jobs", l.now, passed)
	}
}
