package placement

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/lists"
)

func TestAFailingCardIsTheLastResortAndNeverAnObstacleForGood(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Snapshot
		var claims []Claim
		r := Request{Count: rapid.IntRange(1, 3).Draw(t, "count"), Need: Size{Bytes: rapid.Int64Range(1, 3).Draw(t, "need") << 30}}
		sound := 0
		for i := range rapid.IntRange(1, 5).Draw(t, "cards") {
			size := rapid.Int64Range(2, 3).Draw(t, "size") << 30
			g := GPU{Index: i, UUID: fmt.Sprint("GPU-", i), Total: size, Free: size, Listed: true}
			s.GPUs = append(s.GPUs, g)
			if rapid.Bool().Draw(t, "busy") {
				claims = append(claims, Claim{ID: g.UUID, Exclusive: true, Shares: []Share{{UUID: g.UUID}}})
			}
			if rapid.Bool().Draw(t, "failing") {
				r.Avoid = append(r.Avoid, g.UUID)
			} else if size >= r.Need.Bytes {
				sound++
			}
		}
		isNever := func(err error) bool {
			refusal, refused := errors.AsType[*Refusal](err)
			return refused && refusal.Never
		}
		choice, err := Choose(s, claims, r)
		_, unmarkedErr := Choose(s, claims, Request{Count: r.Count, Need: r.Need})
		failing := lists.Filter(choice.GPUs, func(g GPU) bool { return slices.Contains(r.Avoid, g.UUID) })
		turn := Schedule(s, claims, []Waiter{{ID: "w", Request: r}}, "")[0]
		switch {
		case isNever(err) != isNever(unmarkedErr):
			t.Fatalf("with marks: %v; without: %v", err, unmarkedErr)
		case len(failing) > max(0, r.Count-sound):
			t.Fatalf("it got %s, with %d sound cards", Describe(failing...), sound)
		case !slices.Equal(UUIDs(turn.Choice.GPUs), UUIDs(choice.GPUs)):
			t.Fatalf("the queue gives %v, and a choice %v", turn.Choice.GPUs, choice.GPUs)
		}
	})
}

func TestShortfall(t *testing.T) {
	const unit = 1 << 30
	g := GPU{UUID: "a", Total: 24 * unit, Used: 21 * unit, Free: 3 * unit, Listed: true, Processes: []Process{{PID: 1, Bytes: 20 * unit}, {PID: 2, Bytes: unit}}}
	reserves := func(size int64) []Share { return []Share{{UUID: "a", Reserved: size * unit}} }
	greedy := Claim{ID: "greedy", Shares: reserves(2), PIDs: []int{1}}
	for name, c := range map[string]struct {
		other Claim
		want  int64
	}{
		"a neighbour":       {Claim{ID: "x", Shares: reserves(10), PIDs: []int{2}}, 6},
		"in a container":    {Claim{ID: "x", Shares: reserves(10), Opaque: true}, 6},
		"with room enough":  {Claim{ID: "x", Shares: reserves(4), PIDs: []int{2}}, 0},
		"with no size":      {Claim{ID: "x", Shares: reserves(0), PIDs: []int{2}}, 0},
		"abandoned":         {Claim{ID: "x", Shares: reserves(10), Abandoned: true}, 0},
		"the job's own one": {Claim{ID: "x", Shares: reserves(10), Within: "greedy"}, 0},
	} {
		if got := (Snapshot{GPUs: []GPU{g}}).Shortfall(g, []Claim{greedy, c.other}, "greedy"); got != c.want*unit {
			t.Errorf("%s: got %d, want %d GiB", name, got, c.want)
		}
	}
}
