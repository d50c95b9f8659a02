package queue

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/ledger"
)

// drawOptions makes small requests that often collide. User 0 has a quota of two cards.
func drawOptions(t *rapid.T, cards int) []option {
	uid := rapid.IntRange(0, 2).Draw(t, "user")
	options := []option{user(uid), gpus(min(cards, rapid.SampledFrom([]int{1, 1, 2}).Draw(t, "count")))}
	if gibs := rapid.SampledFrom([]int64{0, 0, 7, 20}).Draw(t, "GiB"); gibs > 0 {
		options = append(options, size(gibs))
	}
	if uid == 0 {
		options = append(options, quota(2))
	}
	if rapid.IntRange(0, 3).Draw(t, "borrower") == 0 {
		options = append(options, borrower)
	}
	return options
}

// checkBooks fails if a card is booked twice, or user 0 is over its quota.
func checkBooks(t *rapid.T, jobs []ledger.Entry) {
	booked, owned := map[string]int64{}, map[string]bool{}
	for _, job := range jobs {
		for _, share := range job.Shares {
			booked[share.UUID] += share.Reserved
			if job.Exclusive {
				booked[share.UUID] += 24 * gib
			}
			if job.User == 0 && !job.Preemptible {
				owned[share.UUID] = true
			}
			if booked[share.UUID] > 24*gib || len(owned) > 2 {
				t.Fatalf("with %s, %d bytes are booked on %s, and user 0 has %v", job.ID, booked[share.UUID], share.UUID, owned)
			}
		}
	}
}

// Launchers try in any order, as they do when wake-ups are lost or repeated.
func TestNothingIsBookedTwiceAndEveryJobRunsWhoeverTriesFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cards := rapid.IntRange(1, 4).Draw(t, "cards")
		l, launched := newLab(cards), 0
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			switch step := rapid.IntRange(0, 3).Draw(t, "step"); {
			case step == 0 && len(l.Jobs) > 0:
				l.end(rapid.SampledFrom(l.Jobs).Draw(t, "ends").ID)
			case step == 1 && len(l.pending) > 0:
				l.after(secondLook, l.pending[rapid.IntRange(0, len(l.pending)-1).Draw(t, "tries")])
			default:
				launched++
				l.launch(fmt.Sprint("j", launched), drawOptions(t, cards)...)
			}
			checkBooks(t, l.Jobs)
			for _, id := range l.asked() {
				if !l.job(id).Preemptible {
					t.Fatalf("%s is asked to leave", id)
				}
			}
		}
		if l.drain(); len(l.started) != launched {
			t.Fatalf("of %d jobs, only %v ran", launched, l.started)
		}
	})
}

func TestAFirstWaiterIsPassedNoMoreOftenThanThereAreCards(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cards := rapid.IntRange(2, 4).Draw(t, "cards")
		l := newLab(cards)
		l.launch("running", size(2))
		l.launch("big", gpus(cards))
		for i := range rapid.IntRange(1, 20).Draw(t, "jobs") {
			l.launch(fmt.Sprint("j", i), user(1+i))
			if len(l.Jobs) > 1 && rapid.Bool().Draw(t, "one ends") {
				l.end(l.Jobs[1].ID)
				l.settle()
			}
		}
		if l.drain(); slices.Index(l.started, "big") > 1+cards {
			t.Fatalf("they ran in the order %v", l.started)
		}
	})
}

func TestOnceThoseAskedHaveLeftTheirAskerStarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cards := rapid.IntRange(1, 4).Draw(t, "cards")
		l := newLab(cards)
		for i := range rapid.IntRange(1, 8).Draw(t, "borrowers") {
			l.launch(fmt.Sprint("b", i), append(drawOptions(t, cards), borrower)...)
		}
		x := l.launch("x", append(drawOptions(t, cards), func(r *Request) { r.Preemptible = false })...)
		l.settle()
		for _, id := range l.asked() {
			l.end(id)
		}
		if l.settle(); x.last.Action != Start {
			t.Fatalf("it still waits: %v", x.last.Reason)
		}
	})
}

func TestDecideChangesNothingAndRepeatsItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLab(2)
		for i := range rapid.IntRange(1, 10).Draw(t, "jobs") {
			l.launch(fmt.Sprint("j", i), drawOptions(t, 2)...)
		}
		for _, x := range l.pending {
			before := fmt.Sprintf("%+v", l.View)
			if !reflect.DeepEqual(Decide(l.View, x.Request, x.last), Decide(l.View, x.Request, x.last)) || before != fmt.Sprintf("%+v", l.View) {
				t.Fatalf("deciding for %s is not pure", x.ID)
			}
		}
	})
}
