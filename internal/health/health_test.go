package health

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const ana, ben = 1, 2

// A lab applies changes as the state directory does.
type lab struct {
	Reports
	now time.Time
}

func newLab() *lab { return &lab{now: time.Unix(1e9, 0)} }

func (l *lab) apply(c Change) {
	l.Reports = append(l.Where(func(r Report) bool { return !slices.Contains(c.Remove, r) }), c.Add...)
}

// run returns when a job began, that has just ended.
func (l *lab) run() (began time.Time) {
	l.now = l.now.Add(2 * time.Second)
	return l.now.Add(-time.Second)
}

func (l *lab) fail(user, card int, forAll bool, began time.Time) {
	l.apply(l.Failed(Report{UUID: strconv.Itoa(card), Card: card, At: l.now, Cause: ECC, ForAll: forAll, User: user}, began))
	l.apply(l.Refuted(user, ECC))
}

func (l *lab) succeed(user, card int, began time.Time) {
	l.apply(l.Succeeded(user, strconv.Itoa(card), began))
}

func (l *lab) expect(t *testing.T, user int, want ...string) {
	t.Helper()
	if got := l.PassedOver(user, l.now); !slices.Equal(got, want) {
		t.Fatalf("user %d passes over %q, want %q: %+v", user, got, want, l.Reports)
	}
}

func TestALogBindsOnlyItsUserAndASecondCardLiftsIt(t *testing.T) {
	l := newLab()
	l.fail(ana, 0, false, l.run())
	l.succeed(ben, 0, l.run())
	l.fail(ben, 1, false, l.run())
	l.expect(t, ana, "0")
	l.expect(t, ben, "1")
	l.fail(ana, 2, true, l.run())
	l.fail(ana, 3, false, l.run())
	l.expect(t, ana, "2")
	l.expect(t, ben, "2", "1")
}

func TestThePauseGrowsUntilASuccess(t *testing.T) {
	l := newLab()
	for i, minutes := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 64} {
		began := l.run()
		l.fail(ana+i%2, 0, true, began)
		l.fail(ana, 0, true, began) // beside it
		l.succeed(ben, 0, began)    // so was this
		l.now = l.now.Add(minutes*time.Minute - time.Second)
		l.expect(t, ben, "0")
		l.now = l.now.Add(time.Second)
		l.expect(t, ben)
	}
	l.succeed(ben, 0, l.run())
	if marks := l.Marks(); len(marks) > 0 {
		t.Fatalf("a success left %+v", marks)
	}
	l.fail(ana, 0, true, l.run())
	if pause := l.Marks()[0].Until().Sub(l.now); pause != firstPause {
		t.Errorf("the pause after a success is %v", pause)
	}
}

func TestReportsStayFewAndFollowTheLatestJob(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const users, cards = 3, 3
		l := newLab()
		for range rapid.IntRange(1, 60).Draw(t, "jobs") {
			user, card := rapid.IntRange(1, users).Draw(t, "user"), rapid.IntRange(1, cards).Draw(t, "card")
			others := l.Where(func(r Report) bool { return r.User != user })
			switch uuid := strconv.Itoa(card); rapid.IntRange(0, 2).Draw(t, "ending") {
			case 0:
				l.succeed(user, card, l.run())
				if marks := l.On(uuid).For(user); len(marks) > 0 {
					t.Fatalf("a success left %+v", marks)
				}
			case 1:
				l.fail(user, card, true, l.run())
				if !slices.Contains(l.PassedOver(users+1, l.now), uuid) {
					t.Fatalf("a stranger would get it: %+v", l.Reports)
				}
			case 2:
				before := l.For(users + 1)
				l.fail(user, card, false, l.run())
				if after := l.For(users + 1); !slices.Equal(before, after) {
					t.Fatalf("a log changed a stranger's marks from %+v to %+v", before, after)
				}
			}
			invalid := l.Where(func(r Report) bool { return !r.Valid(l.now) })
			untouched := slices.Equal(others, l.Where(func(r Report) bool { return r.User != user }))
			if len(invalid) > 0 || !untouched || len(l.Reports) > 3*users*cards {
				t.Fatalf("%+v", l.Reports)
			}
		}
	})
}
