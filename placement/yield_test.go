package placement

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/lists"
)

// A scene is a machine with running jobs, each of which is one process.
type scene struct {
	cards  int
	claims []Claim
	// taken is what each job holds on each of its GPUs.
	taken map[string]int64
}

// without shows the scene without some jobs.
func (sc scene) without(gone ...string) (Snapshot, []Claim) {
	s := Snapshot{GPUs: cards(sc.cards)}
	claims := lists.Filter(sc.claims, func(c Claim) bool { return !slices.Contains(gone, c.ID) })
	for _, c := range claims {
		for i := range s.GPUs {
			g := &s.GPUs[i]
			if _, here := c.share(g.UUID); here && sc.taken[c.ID] > 0 {
				g.Processes = append(g.Processes, Process{PID: c.PIDs[0], Bytes: sc.taken[c.ID]})
				g.Used += sc.taken[c.ID]
				g.Free -= sc.taken[c.ID]
			}
		}
	}
	return s, claims
}

// drawScene fills a machine with jobs, of which mark makes some ready to leave.
func drawScene(t *rapid.T, mark func(*Claim)) scene {
	sc := scene{cards: rapid.IntRange(1, 4).Draw(t, "cards"), taken: map[string]int64{}}
	starts := rapid.Permutation([]int{1, 2, 3, 4, 5, 6, 7, 8, 9}).Draw(t, "starts")
	for i, start := range starts {
		r := sized(rapid.SampledFrom([]int64{3, 5, 8, 11, 20}).Draw(t, "GiB"))
		r.Count = rapid.SampledFrom([]int{1, 1, 1, 2, 3}).Draw(t, "count")
		r.Exclusive = rapid.IntRange(0, 5).Draw(t, "exclusive") == 5
		s, claims := sc.without()
		choice, err := Choose(s, claims, r)
		if err != nil {
			continue
		}
		c := Claim{
			ID: fmt.Sprint("job", i), User: rapid.IntRange(0, 2).Draw(t, "user"), Since: at(start),
			Shares: choice.Shares, Exclusive: r.Exclusive, PIDs: []int{100 + i},
		}
		mark(&c)
		sc.claims = append(sc.claims, c)
		sc.taken[c.ID] = rapid.SampledFrom([]int64{r.Need.Bytes, gib, 0}).Draw(t, "taken")
	}
	return sc
}

func drawLending(t *rapid.T) scene {
	return drawScene(t, func(c *Claim) { c.Preemptible = rapid.IntRange(0, 3).Draw(t, "ordinary") < 3 })
}

func drawNewcomer(t *rapid.T, sc scene) Waiter {
	w := drawWaiter(t, cards(sc.cards), 20)
	w.MaxGPUs = rapid.SampledFrom([]*int{nil, nil, new(1), new(2), new(3)}).Draw(t, "share")
	return w
}

// fits is the oracle's own idea of a start: some of the cards each fit, within the quota.
func (sc scene) fits(w Waiter, gone []string) bool {
	s, claims := sc.without(gone...)
	ordinary := lists.Filter(sc.claims, func(c Claim) bool { return !c.Preemptible })
	for _, chosen := range subsets(w.Request.Among) {
		r := w.Request
		r.Among = chosen
		held := newUserGPUs(ordinary, w.User).gpus
		for _, uuid := range chosen {
			held[uuid]++
		}
		withinQuota := w.MaxGPUs == nil || len(held) <= *w.MaxGPUs
		if len(chosen) != r.count() || !withinQuota {
			continue
		}
		if _, err := Choose(s, claims, r); err == nil {
			return true
		}
	}
	return false
}

// subsets returns them in order of preference: the smaller first, and then those with
// the earlier elements.
func subsets(list []string) [][]string {
	sets := [][]string{nil}
	for _, item := range slices.Backward(list) {
		var with [][]string
		for _, set := range sets {
			with = append(with, append([]string{item}, set...))
		}
		sets = append(with, sets...)
	}
	slices.SortStableFunc(sets, func(a, b []string) int { return len(a) - len(b) })
	return sets
}

// bestToLeave tries every set of candidates, on top of those that are gone.
func (sc scene) bestToLeave(w Waiter, candidates, gone []string) []string {
	for _, set := range subsets(candidates) {
		if sc.fits(w, slices.Concat(set, gone)) {
			return set
		}
	}
	return nil
}

// ids lists the jobs that match, the most recently started first.
func (sc scene) ids(match func(Claim) bool) (ids []string) {
	claims := lists.Filter(sc.claims, match)
	slices.SortFunc(claims, func(a, b Claim) int { return b.Since.Compare(a.Since) })
	for _, c := range claims {
		ids = append(ids, c.ID)
	}
	return ids
}

func (sc scene) schedule(waiters []Waiter, gone ...string) []Turn {
	s, claims := sc.without(gone...)
	return Schedule(s, claims, waiters, "")
}

func TestAsFewBorrowersYieldAsWillDoTheMostRecentFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sc := drawScene(t, func(c *Claim) {
			c.Preemptible = rapid.IntRange(0, 3).Draw(t, "ordinary") < 3
			c.Leaving = c.Preemptible && rapid.IntRange(0, 5).Draw(t, "leaving") == 5
		})
		w := drawNewcomer(t, sc)
		w.Last = rapid.Bool().Draw(t, "will not wait")
		turn := sc.schedule([]Waiter{w})[0]
		if starts := turn.Err == nil; starts != sc.fits(w, nil) {
			t.Fatalf("starts: %t", starts)
		}

		leaving := sc.ids(func(c Claim) bool { return c.Leaving })
		staying := sc.ids(func(c Claim) bool { return c.Preemptible && !c.Leaving })
		want := sc.bestToLeave(w, staying, leaving)
		got := lists.Filter(turn.Yield, func(id string) bool { return !slices.Contains(leaving, id) })
		if !slices.Equal(got, want) {
			t.Fatalf("%v yield, and %v would be best", got, want)
		}
		if len(turn.Yield) > 0 && sc.schedule([]Waiter{w}, turn.Yield...)[0].Err != nil {
			t.Fatalf("%v have left, and it still waits", turn.Yield)
		}
	})
}

func TestIdleJobsEndOnlyWhereBorrowersAreNotEnoughTheLongestIdleFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sc := drawScene(t, func(c *Claim) {
			switch rapid.IntRange(0, 4).Draw(t, "kind") {
			case 0, 1, 2:
				c.IdleSince = at(100 - int(c.Since.Unix()))
			case 3:
				c.Preemptible = true
			}
		})
		w := drawNewcomer(t, sc)
		borrowers := sc.ids(isPreemptible)
		want := sc.bestToLeave(w, sc.ids(func(c Claim) bool { return !c.IdleSince.IsZero() }), borrowers)
		if len(want) == 0 {
			want = sc.bestToLeave(w, borrowers, nil)
		}
		if got := sc.schedule([]Waiter{w})[0].Yield; !slices.Equal(got, want) {
			t.Fatalf("%v leave, and %v would be best", got, want)
		}
		w.Last = true
		for _, id := range sc.schedule([]Waiter{w})[0].Yield {
			if !slices.Contains(borrowers, id) {
				t.Fatalf("idle %s is ended for a launch that does not wait", id)
			}
		}
	})
}

// Borrowers leave one at a time, in any order, while more waiters arrive.
func TestEveryYieldServesTheWaiterThatItWasFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sc := drawLending(t)
		share := rapid.SampledFrom([]*int{nil, new(2), new(3)}).Draw(t, "share")
		var waiters []Waiter
		for step := 0; step < 6 || len(sc.ids(func(c Claim) bool { return c.Leaving })) > 0; step++ {
			if step < 6 {
				w := drawWaiter(t, cards(sc.cards), 20+step)
				w.MaxGPUs = share
				w.Promoted = rapid.SampledFrom([]time.Time{{}, {}, w.Since}).Draw(t, "promoted")
				waiters = append(waiters, w)
			}
			waiters = sc.play(t, waiters)
			leaving := sc.ids(func(c Claim) bool { return c.Leaving })
			saved := step >= 6 || rapid.Bool().Draw(t, "saved")
			if len(leaving) > 0 && saved {
				_, sc.claims = sc.without(rapid.SampledFrom(leaving).Draw(t, "gone"))
			}
		}
		sc.play(t, waiters)
	})
}

// play does what a schedule says, and returns those who still wait.
func (sc *scene) play(t *rapid.T, waiters []Waiter) (rest []Waiter) {
	for _, turn := range sc.schedule(waiters) {
		w := waiters[slices.IndexFunc(waiters, func(w Waiter) bool { return w.ID == turn.ID })]
		if turn.Err == nil {
			sc.claims = append(sc.claims, Claim{ID: w.ID, User: w.User, Shares: turn.Choice.Shares, Exclusive: w.Request.Exclusive})
			continue
		}
		if len(w.Owed) > 0 && len(turn.HeldBack) == 0 {
			t.Fatalf("%s has lost %v", w.ID, w.Owed)
		}
		for i, c := range sc.claims {
			if !slices.Contains(turn.Yield, c.ID) || c.Leaving {
				continue
			}
			if len(w.Owed) > 0 {
				t.Fatalf("%s has to yield too, for %s", c.ID, w.ID)
			}
			sc.claims[i].Leaving = true
		}
		if len(turn.Yield) > 0 {
			w.Owed = turn.HeldBack
		}
		rest = append(rest, w)
	}
	stillLeaving := len(sc.ids(func(c Claim) bool { return c.Leaving })) > 0
	for _, w := range rest {
		if len(w.Owed) > 0 && !stillLeaving {
			t.Fatalf("all have left for %s, and it still waits", w.ID)
		}
	}
	return rest
}

func TestBorrowersTakeNothingFromOrdinaryWaiters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sc := drawLending(t)
		if len(sc.claims) > 2 {
			sc.claims = sc.claims[:rapid.IntRange(0, len(sc.claims)).Draw(t, "running")]
		}
		var ordinary, all []Waiter
		for n := range rapid.IntRange(1, 8).Draw(t, "waiters") {
			w := drawWaiter(t, cards(sc.cards), 20+n)
			w.Preemptible = rapid.Bool().Draw(t, "borrows")
			all = append(all, w)
			if !w.Preemptible {
				ordinary = append(ordinary, w)
			}
		}
		alone, turns := sc.schedule(ordinary), sc.schedule(all)
		var heldBack []string
		for i, turn := range alone {
			if fmt.Sprint(turn) != fmt.Sprint(turns[i]) {
				t.Fatalf("borrowers change the turn of %s", turn.ID)
			}
			heldBack = append(heldBack, turn.HeldBack...)
		}
		for _, turn := range turns[len(alone):] {
			takesHeld := slices.ContainsFunc(turn.Choice.GPUs, func(g GPU) bool { return slices.Contains(heldBack, g.UUID) })
			if takesHeld || len(turn.Yield) > 0 {
				t.Fatalf("borrower %s starts on %v, and displaces %v", turn.ID, turn.Choice.Shares, turn.Yield)
			}
		}
	})
}

func lent(id string, g GPU) Claim {
	return Claim{ID: id, User: 9, Exclusive: true, Loan: Loan{Preemptible: true}, Shares: []Share{{UUID: g.UUID}}}
}

func TestNobodyYieldsToADryRunNorDoesItShieldABorrower(t *testing.T) {
	s := Snapshot{GPUs: cards(1)}
	turns := Schedule(s, []Claim{lent("borrower", s.GPUs[0])}, []Waiter{
		{ID: "eval", Since: at(1), Request: sized(1), DryRun: true},
		{ID: "job", Since: at(2), Request: sized(1)},
	}, "")
	if len(turns[0].Yield) > 0 || len(turns[1].Yield) != 1 {
		t.Errorf("%v yield to the dry run, and %v to the job", turns[0].Yield, turns[1].Yield)
	}
}

func TestABorrowerInAContainerYieldsWithAllThatItMayHold(t *testing.T) {
	s := Snapshot{GPUs: []GPU{card(0, 20*gib)}}
	s.GPUs[0].Processes = []Process{{PID: 7, Bytes: 20 * gib}}
	borrower := lent("borrower", s.GPUs[0])
	borrower.Opaque = true
	turn := Schedule(s, []Claim{borrower}, []Waiter{{ID: "job", Request: Request{Exclusive: true}}}, "")[0]
	if available := s.AvailableAfterYield(s.GPUs[0], []Claim{borrower}); len(turn.Yield) != 1 || available != 24*gib {
		t.Errorf("%v yield, and %d bytes would be available", turn.Yield, available)
	}
}

func TestManyBorrowersOnSeveralGPUsStillYieldOnlyAsNeeded(t *testing.T) {
	s := Snapshot{GPUs: cards(2)}
	var claims []Claim
	for i := range 12 {
		shares := []Share{{UUID: s.GPUs[0].UUID, Reserved: 2 * gib}, {UUID: s.GPUs[1].UUID, Reserved: 2 * gib}}
		claims = append(claims, Claim{ID: fmt.Sprint(i), Since: at(i), Loan: Loan{Preemptible: true}, Shares: shares})
	}
	r := sized(5)
	r.Count = 2
	if got := Schedule(s, claims, []Waiter{{ID: "job", Request: r}}, "")[0].Yield; !slices.Equal(got, []string{"11", "10", "9"}) {
		t.Errorf("%v yield", got)
	}
}

func BenchmarkSchedule500(b *testing.B) {
	for _, lending := range []bool{false, true} {
		s := Snapshot{GPUs: cards(8)}
		var claims []Claim
		for i, g := range s.GPUs {
			c := lent(fmt.Sprint("job", i), g)
			c.Preemptible, c.EndsBy = lending && i%2 == 0, at(1000)
			claims = append(claims, c)
		}
		var waiters []Waiter
		for i := range 500 {
			r := Request{Among: UUIDs(s.GPUs), Exclusive: true}
			waiters = append(waiters, Waiter{ID: fmt.Sprint(i), User: i % 6, Since: at(i), Request: r, Lasts: time.Hour})
		}
		b.Run(fmt.Sprint("lending=", lending), func(b *testing.B) {
			for b.Loop() {
				Schedule(s, claims, waiters, "0")
			}
		})
		b.Run(fmt.Sprint("forecast/lending=", lending), func(b *testing.B) {
			for b.Loop() {
				Forecast(s, claims, waiters, at(500))
			}
		})
	}
}
