package placement

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/lists"
)

func order(turns []Turn) (ids []string) {
	for _, turn := range turns {
		ids = append(ids, turn.ID)
	}
	return ids
}

func TestNoUserEverHasMoreThanTheShareAndEveryJobRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLab(rapid.IntRange(2, 5).Draw(t, "cards"))
		share := rapid.IntRange(1, 3).Draw(t, "share")
		for n := range rapid.IntRange(1, 30).Draw(t, "jobs") {
			w := drawWaiter(t, l.snapshot.GPUs, n)
			w.MaxGPUs, w.Request.Count = &share, min(share, w.Request.Count)
			l.waiters = append(l.waiters, w)
			l.lasts[w.ID] = rapid.IntRange(1, 6).Draw(t, "ticks")
		}
		for len(l.waiters) > 0 {
			l.tick()
			if len(l.claims) == 0 {
				t.Fatalf("%d jobs wait on an empty machine", len(l.waiters))
			}
			for user := range 3 {
				if held := len(newUserGPUs(l.claims, user).gpus); held > share {
					t.Fatalf("user %d has %d GPUs", user, held)
				}
			}
		}
	})
}

func TestAWaiterThatMayNotStartChangesNothingForOthers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sc := drawLending(t)
		sc.claims = sc.claims[:rapid.IntRange(0, len(sc.claims)).Draw(t, "running")]
		// Its user has a whole card, which is all of the quota.
		sc.cards++
		own := Claim{ID: "own", User: 7, Exclusive: true, Shares: []Share{{UUID: card(sc.cards-1, 0).UUID}}}
		sc.claims = append(sc.claims, own)
		var others []Waiter
		for n := range rapid.IntRange(1, 6).Draw(t, "waiters") {
			others = append(others, drawWaiter(t, cards(sc.cards), 20+n))
		}
		stuck := drawWaiter(t, cards(sc.cards), 10)
		stuck.User, stuck.Passed = 7, rapid.IntRange(0, 9).Draw(t, "passed")
		if rapid.Bool().Draw(t, "asleep") {
			stuck.Held = true
		} else {
			stuck.MaxGPUs = new(1)
		}

		turns := sc.schedule(append(others, stuck))
		turns = slices.DeleteFunc(turns, func(turn Turn) bool {
			getsNothing := turn.Err != nil && len(turn.HeldBack)+len(turn.Yield) == 0
			return turn.ID == stuck.ID && getsNothing
		})
		if got, want := fmt.Sprint(turns), fmt.Sprint(sc.schedule(others)); got != want {
			t.Fatalf("with it: %s\nwithout: %s", got, want)
		}
	})
}

func TestWhatCountsAgainstAShare(t *testing.T) {
	s := Snapshot{GPUs: cards(3)}
	on := func(id string, gpu int, gibs int64) Claim {
		return Claim{ID: id, Shares: []Share{{UUID: s.GPUs[gpu].UUID, Reserved: gibs * gib}}}
	}
	borrower, insideBorrower := on("borrower", 0, 20), on("inside", 1, 20)
	borrower.Preemptible, insideBorrower.Within = true, "borrower"
	nested := sized(4)
	nested.Within, nested.Among = "parent", UUIDs(s.GPUs[:1])

	for name, c := range map[string]struct {
		claims  []Claim
		request Request
		share   int
		want    string
	}{
		"a full card":             {[]Claim{on("a", 0, 20)}, sized(10), 1, "over"},
		"room on its own card":    {[]Claim{on("a", 0, 5), on("b", 0, 5)}, sized(10), 1, "GPU 0"},
		"borrowers":               {[]Claim{borrower, insideBorrower}, sized(10), 1, "GPU 2"},
		"one own and one new":     {[]Claim{on("a", 0, 5)}, Request{Count: 2}, 2, "GPUs 0,2"},
		"nested, share lowered":   {[]Claim{on("parent", 0, 20)}, nested, 0, "GPU 0"},
		"more than the share":     {nil, Request{Count: 2}, 1, "never"},
		"a share of none":         {nil, Request{}, 0, "never"},
		"above a share that fell": {[]Claim{on("a", 0, 5), on("b", 1, 5)}, sized(1), 1, "over"},
	} {
		turn := Schedule(s, c.claims, []Waiter{{ID: "w", Request: c.request, MaxGPUs: &c.share}}, "w")[0]
		got := Describe(turn.Choice.GPUs...)
		if refusal, refused := errors.AsType[*Refusal](turn.Err); refused && refusal.OverQuota {
			got = map[bool]string{false: "over", true: "never"}[refusal.Never]
		}
		if got != c.want {
			t.Errorf("%s: got %s (%v), want %s", name, got, turn.Err, c.want)
		}
	}
}

func TestASweepHoldsBackAndDisplacesNoMoreThanItsShare(t *testing.T) {
	for _, lending := range []bool{false, true} {
		s := Snapshot{GPUs: cards(4)}
		var claims []Claim
		var sweep []Waiter
		for i, g := range s.GPUs {
			claims = append(claims, lent(fmt.Sprint("job", i), g))
			claims[i].Preemptible = lending
			sweep = append(sweep, Waiter{ID: fmt.Sprint(i), Since: at(i), Request: Request{Exclusive: true}, MaxGPUs: new(2)})
		}
		heldBack, yields := 0, 0
		for _, turn := range Schedule(s, claims, sweep, "") {
			heldBack += len(turn.HeldBack)
			yields += len(turn.Yield)
		}
		if heldBack != 2 || yields > 2 {
			t.Errorf("lending %t: %d GPUs are held back, and %d jobs yield", lending, heldBack, yields)
		}
	}
}

func TestAJobThatNeedsTheWholeShareOutlastsItsUsersSweep(t *testing.T) {
	l := newLab(4)
	l.submit(0, Request{Exclusive: true}, 3)
	l.tick()
	big := l.submit(0, Request{Count: 2, Exclusive: true}, 1)
	for range 30 {
		l.submit(0, Request{Exclusive: true}, 4)
	}
	for i := range l.waiters {
		l.waiters[i].MaxGPUs = new(2)
	}
	for !slices.Contains(l.started, big) {
		l.tick()
	}
	if passed := slices.Index(l.started, big) - 1; passed > 4 {
		t.Errorf("%d later jobs passed it", passed)
	}
}

func TestPromotingTakesNoTurnFromAnotherUser(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := Snapshot{GPUs: cards(rapid.IntRange(1, 3).Draw(t, "cards"))}
		var waiters []Waiter
		users := map[string]int{}
		borrowers := rapid.Bool().Draw(t, "borrowers")
		for n := range rapid.IntRange(1, 10).Draw(t, "waiters") {
			w := Waiter{ID: fmt.Sprint(n), User: rapid.IntRange(0, 2).Draw(t, "user"), Since: at(n), Request: Request{Exclusive: true}, Loan: Loan{Preemptible: borrowers}}
			waiters, users[w.ID] = append(waiters, w), w.User
		}
		var claims []Claim
		for _, g := range s.GPUs {
			claims = append(claims, Claim{User: rapid.IntRange(0, 3).Draw(t, "holder"), Exclusive: true, Shares: []Share{{UUID: g.UUID}}})
		}
		before := order(Schedule(s, claims, waiters, ""))
		promoted := &waiters[rapid.IntRange(0, len(waiters)-1).Draw(t, "promoted")]
		promoted.Promoted = at(99)
		after := order(Schedule(s, claims, waiters, ""))

		isOwn := func(id string) bool { return users[id] == promoted.User }
		for i, id := range before {
			if !isOwn(id) && after[i] != id {
				t.Fatalf("promoting %s turns %v into %v", promoted.ID, before, after)
			}
		}
		rest := lists.Filter(before, func(id string) bool { return isOwn(id) && id != promoted.ID })
		if own := lists.Filter(after, isOwn); own[0] != promoted.ID || !slices.Equal(own[1:], rest) {
			t.Fatalf("promoting %s gives %v", promoted.ID, own)
		}
	})
}

func TestBorrowersShareByWhatTheyHaveBorrowed(t *testing.T) {
	s := Snapshot{GPUs: cards(4)}
	claims := []Claim{lent("a", s.GPUs[0]), lent("b", s.GPUs[1]), lent("c", s.GPUs[2])}
	claims[0].User = 1
	for i := 1; i < 3; i++ {
		claims[i].User, claims[i].Preemptible = 2, false
	}
	borrower := func(id string, user, since int) Waiter {
		return Waiter{ID: id, User: user, Since: at(since), Request: Request{Exclusive: true}, Loan: Loan{Preemptible: true}, MaxGPUs: new(0)}
	}
	turns := Schedule(s, claims, []Waiter{borrower("has one", 1, 1), borrower("has none", 2, 2)}, "")
	if turns[0].ID != "has none" || turns[0].Err != nil {
		t.Errorf("%s goes first: %v", turns[0].ID, turns[0].Err)
	}
}
