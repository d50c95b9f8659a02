package placement

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/lists"
)

func at(tick int) time.Time { return time.Unix(int64(tick), 0) }

// drawWaiter makes small queues in which requests often collide.
func drawWaiter(t *rapid.T, gpus []GPU, n int) Waiter {
	r := sized(rapid.SampledFrom([]int64{4, 10, 20}).Draw(t, "GiB"))
	r.Exclusive = rapid.Bool().Draw(t, "exclusive")
	r.Among = UUIDs(gpus[rapid.SampledFrom([]int{0, 0, 0, len(gpus) / 2}).Draw(t, "first card"):])
	r.Among = r.Among[:len(r.Among)-rapid.SampledFrom([]int{0, 0, 0, len(r.Among) / 2}).Draw(t, "cards left out")]
	r.Count = min(len(r.Among), rapid.SampledFrom([]int{1, 1, 1, 1, 2, 3}).Draw(t, "count"))
	return Waiter{ID: fmt.Sprint("w", n), User: rapid.IntRange(0, 2).Draw(t, "user"), Since: at(n), Request: r}
}

func TestAWaiterStartsByItsTimeHoweverEarlyOthersEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLab(rapid.IntRange(1, 4).Draw(t, "cards"))
		share := rapid.SampledFrom([]*int{nil, nil, new(3), new(4)}).Draw(t, "share")
		limits := map[string]int{}
		for n := range rapid.IntRange(2, 12).Draw(t, "jobs") {
			w := drawWaiter(t, l.snapshot.GPUs, n)
			w.MaxGPUs = share
			limit := rapid.SampledFrom([]int{2, 5, 9, 20, 0}).Draw(t, "limit")
			w.Lasts, limits[w.ID] = time.Duration(limit)*time.Second, limit
			l.lasts[w.ID] = rapid.SampledFrom([]int{limit, limit, limit / 2, 1}).Draw(t, "ticks")
			if l.lasts[w.ID] == 0 {
				l.lasts[w.ID] = 200
			}
			if rapid.IntRange(0, 9).Draw(t, "promoted") == 0 {
				w.Promoted = at(n + 1)
			}
			l.waiters = append(l.waiters, w)
		}
		if tight := rapid.IntRange(0, 2).Draw(t, "tight share"); tight > 0 {
			l.waiters = lists.Filter(l.waiters, func(w Waiter) bool { return w.User != 0 || w.Request.Count <= tight })
			for i, w := range l.waiters {
				if w.User == 0 {
					l.waiters[i].MaxGPUs = &tight
				}
			}
		}

		promised := map[string]time.Time{}
		ends := map[string]time.Time{}
		l.onStart = func(w Waiter, _ Turn) {
			if by, found := promised[w.ID]; found && at(l.now).After(by) {
				t.Fatalf("%s was to start by %d, and did at %d", w.ID, by.Unix(), l.now)
			}
			if limits[w.ID] > 0 {
				ends[w.ID] = at(l.now + limits[w.ID])
			}
		}
		// The later jobs arrive while the first run.
		late := l.waiters[rapid.IntRange(0, len(l.waiters)).Draw(t, "first batch"):]
		l.waiters = slices.Clone(l.waiters[:len(l.waiters)-len(late)])
		l.tick()
		l.waiters = append(l.waiters, late...)
		for l.tick(); len(l.waiters) > 0; l.tick() {
			for i, c := range l.claims {
				l.claims[i].EndsBy = ends[c.ID]
			}
			for i, w := range l.waiters {
				l.waiters[i].Served = l.served[w.User]
			}
			for _, o := range Forecast(l.snapshot, l.claims, l.waiters, at(l.now)) {
				earlier, found := promised[o.ID]
				by := o.StartsBy
				isSoonest := !found || by.Before(earlier)
				if !by.IsZero() && isSoonest {
					promised[o.ID] = by
				}
			}
			l.skipToNextEnd()
		}
	})
}

// skipToNextEnd saves the ticks in which nothing can happen.
func (l *lab) skipToNextEnd() {
	turns := Schedule(l.snapshot, l.claims, l.waiters, "")
	if slices.ContainsFunc(turns, func(t Turn) bool { return t.Err == nil }) {
		l.now-- // it starts in this same tick
		return
	}
	next := 1 << 30
	for _, c := range l.claims {
		next = min(next, l.lasts[c.ID])
	}
	l.now = next - 1
}

func TestForecast(t *testing.T) {
	gpus := cards(2)
	running := func(id string, user, gpu, ends int) Claim {
		c := Claim{ID: id, User: user, Exclusive: true, Shares: []Share{{UUID: gpus[gpu].UUID}}}
		if ends > 0 {
			c.EndsBy = at(ends)
		}
		return c
	}
	waiting := func(id string, user, since, count, lasts int) Waiter {
		return Waiter{ID: id, User: user, Since: at(since), Request: Request{Exclusive: true, Count: count}, Lasts: time.Duration(lasts) * time.Second}
	}
	limited := waiting("x", 1, 1, 1, 0)
	limited.MaxGPUs = new(1)
	saving, idle := running("a", 1, 0, 35), running("a", 1, 0, 0)
	saving.Preemptible, saving.Leaving, idle.IdleSince = true, true, at(1)
	small := Claim{ID: "small", Shares: []Share{{UUID: gpus[0].UUID, Reserved: 2 * gib}}}
	big := Claim{ID: "big", Shares: []Share{{UUID: gpus[0].UUID, Reserved: 20 * gib}}, EndsBy: at(50)}

	for name, c := range map[string]struct {
		cards   int
		claims  []Claim
		waiters []Waiter
		want    string
	}{
		"no limit":         {1, []Claim{running("a", 1, 0, 0)}, []Waiter{waiting("x", 2, 1, 1, 9)}, "x [a] -; "},
		"one after other":  {1, []Claim{running("a", 1, 0, 60)}, []Waiter{waiting("x", 1, 1, 1, 30), waiting("y", 1, 2, 1, 0), waiting("z", 1, 3, 1, 5)}, "x [a] 60; y [a] 90; z [a] -; "},
		"other users":      {1, []Claim{running("a", 1, 0, 60)}, []Waiter{waiting("x", 2, 1, 1, 30), waiting("y", 3, 2, 1, 0)}, "x [a] 60; y [a] 90; "},
		"the sooner card":  {2, []Claim{running("a", 1, 0, 0), running("b", 1, 1, 40)}, []Waiter{waiting("x", 2, 1, 1, 0)}, "x [a b] 40; "},
		"both cards":       {2, []Claim{running("a", 1, 0, 70)}, []Waiter{waiting("x", 2, 1, 2, 10), waiting("y", 2, 2, 1, 0)}, "x [a] 70; y [a x] 80; "},
		"its own job":      {2, []Claim{running("a", 1, 0, 70)}, []Waiter{limited}, "x [a] 70; "},
		"a borrower saves": {2, []Claim{saving, running("b", 1, 1, 20)}, []Waiter{waiting("x", 2, 1, 1, 0)}, "x [a] 35; "},
		"an idle job":      {1, []Claim{idle}, []Waiter{waiting("x", 2, 1, 1, 0)}, "x [a] -; "},
		"enough memory":    {1, []Claim{small, big}, []Waiter{{ID: "x", Request: sized(10)}}, "x [big small] 50; "},
	} {
		got := ""
		for _, o := range Forecast(Snapshot{GPUs: gpus[:c.cards]}, c.claims, c.waiters, at(10)) {
			by := "-"
			if !o.StartsBy.IsZero() {
				by = fmt.Sprint(o.StartsBy.Unix())
			}
			got += fmt.Sprintf("%s %v %s; ", o.ID, o.BlockedBy, by)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
