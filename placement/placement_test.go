package placement

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/lists"
)

const gib = 1 << 30

func card(index int, used int64) GPU {
	return GPU{
		Index: index, UUID: fmt.Sprintf("GPU-a%d-0", index), Name: "Card", Bus: int64(index),
		Total: 24 * gib, Used: used, Free: 24*gib - used, Overhead: 300 << 20, Listed: true,
	}
}

func cards(n int) (gpus []GPU) {
	for i := range n {
		gpus = append(gpus, card(i, 0))
	}
	return gpus
}

func drawMachine(t *rapid.T) Snapshot {
	var s Snapshot
	for i := range rapid.IntRange(1, 8).Draw(t, "cards") {
		g := card(i, rapid.Int64Range(0, 96).Draw(t, "quarters used")*gib/4)
		g.Name = rapid.SampledFrom([]string{"A", "B"}).Draw(t, "model")
		g.Utilization = rapid.IntRange(0, 100).Draw(t, "busy")
		g.Fault = rapid.SampledFrom([]Fault{"", "", "", "", "", Lost}).Draw(t, "fault")
		s.GPUs = append(s.GPUs, g)
	}
	return s
}

func drawRequest(t *rapid.T) Request {
	return Request{
		Count: rapid.IntRange(1, 3).Draw(t, "count"), Need: Size{Bytes: rapid.Int64Range(1, 20).Draw(t, "GiB") * gib},
		Reserve: true, Exclusive: rapid.IntRange(0, 5).Draw(t, "exclusive") == 0,
	}
}

func TestChooseGivesAllOrNoneOfTheFreest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, r := drawMachine(t), drawRequest(t)
		fit := lists.Filter(s.GPUs, func(g GPU) bool {
			return g.Fault == "" && g.Free >= r.Need.Bytes && (!r.Exclusive || g.Used <= g.Overhead)
		})
		c, err := Choose(s, nil, r)
		if (err == nil) != (len(fit) >= r.Count) || err == nil && len(slices.Compact(UUIDs(c.GPUs))) != r.Count || err != nil && c.GPUs != nil {
			t.Fatalf("%d fit; got %v, %v", len(fit), c.GPUs, err)
		}
		for _, g := range c.GPUs {
			if !slices.ContainsFunc(fit, g.SharesMemory) {
				t.Fatalf("GPU %d does not fit", g.Index)
			}
			for _, rival := range fit {
				alike := r.Count == 1 || rival.Name == g.Name
				// Two near ties, one on each side of the last place, are that far apart.
				if alike && !slices.ContainsFunc(c.GPUs, rival.SharesMemory) && rival.Free-g.Free >= int64(min(r.Count, 2))*g.Total/50 {
					t.Fatalf("GPU %d is far freer than GPU %d", rival.Index, g.Index)
				}
			}
			peers := lists.Filter(fit, func(other GPU) bool { return other.Name == g.Name })
			if len(peers) >= r.Count && g.Name != c.GPUs[0].Name {
				t.Fatal("models were mixed needlessly")
			}
		}

		s.GPUs = rapid.Permutation(s.GPUs).Draw(t, "order")
		if again, _ := Choose(s, nil, r); !slices.Equal(slices.Sorted(slices.Values(UUIDs(again.GPUs))), UUIDs(c.GPUs)) {
			t.Fatal("the choice depends on the order of the snapshot")
		}
	})
}

// Jobs start, allocate any part of their reservation, and end, in any order.
func TestClaimsNeverOverbookNorCountTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var claims []Claim
		taken, serial := map[int]int64{}, 0
		look := func() (s Snapshot, reserved []int64) {
			s.GPUs, reserved = cards(3), make([]int64, 3)
			for _, c := range claims {
				for i := range s.GPUs {
					if g := &s.GPUs[i]; slices.ContainsFunc(c.Shares, func(s Share) bool { return s.UUID == g.UUID }) {
						held := taken[c.PIDs[0]]
						g.Processes = append(g.Processes, Process{PID: c.PIDs[0], Bytes: held})
						g.Used, g.Free, reserved[i] = g.Used+held, g.Free-held, reserved[i]+c.Shares[0].Reserved
					}
				}
			}
			return s, reserved
		}
		some := func(t *rapid.T) int {
			if len(claims) == 0 {
				t.Skip("no job runs")
			}
			return rapid.IntRange(0, len(claims)-1).Draw(t, "job")
		}
		t.Repeat(map[string]func(*rapid.T){
			"start": func(t *rapid.T) {
				s, _ := look()
				r := drawRequest(t)
				if c, err := Choose(s, claims, r); err == nil {
					serial++
					claims = append(claims, Claim{ID: fmt.Sprint(serial), Shares: c.Shares, Exclusive: r.Exclusive, PIDs: []int{serial}})
				}
			},
			"allocate": func(t *rapid.T) {
				c := claims[some(t)]
				taken[c.PIDs[0]] = rapid.Int64Range(0, c.Shares[0].Reserved).Draw(t, "bytes")
			},
			"end": func(t *rapid.T) { i := some(t); claims = slices.Delete(claims, i, i+1) },
			"": func(t *rapid.T) {
				s, reserved := look()
				for i, g := range s.GPUs {
					exclusive := slices.ContainsFunc(claims, func(c Claim) bool { _, here := c.share(g.UUID); return here && c.Exclusive })
					if (Snapshot{}).Available(g, claims) != g.Total-reserved[i] || reserved[i] > g.Total || exclusive && len(g.Processes) > 1 {
						t.Fatalf("GPU %d has %d reserved by %d jobs, and %d available", i, reserved[i], len(g.Processes), (Snapshot{}).Available(g, claims))
					}
				}
			},
		})
	})
}

func TestJobsWithNoSizeShareUntilTheySettle(t *testing.T) {
	s := Snapshot{GPUs: []GPU{card(0, 8*gib), card(1, 0)}}
	for settled, want := range map[bool]int{false: 0, true: 1} {
		c, _ := Choose(s, []Claim{{ID: "a", Shares: []Share{{UUID: s.GPUs[1].UUID}}, Settled: settled}}, Request{})
		if c.GPUs[0].Index != want {
			t.Errorf("settled %t: got GPU %d", settled, c.GPUs[0].Index)
		}
	}
}

func TestMalformedFamiliesStillCount(t *testing.T) {
	g := card(0, 0)
	share := []Share{{UUID: g.UUID, Reserved: gib}}
	for _, pair := range [][4]string{{"a", "a", "a", ""}, {"a", "", "a", "a"}, {"a", "b", "b", "a"}} {
		claims := []Claim{{ID: pair[0], Within: pair[1], Shares: share}, {ID: pair[2], Within: pair[3], Shares: share}}
		if got := (Snapshot{}).Available(g, claims); got > 23*gib {
			t.Errorf("%v: %d available", pair, got)
		}
	}
}

func TestAScheduleNeverOverbooksAndKeepsEachUsersOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawMachine(t)
		byID := map[string]Waiter{}
		var waiters []Waiter
		for i := range rapid.IntRange(1, 20).Draw(t, "waiters") {
			w := Waiter{ID: fmt.Sprint(i), User: rapid.IntRange(0, 2).Draw(t, "user"), Since: time.Unix(int64(i), 0), Request: drawRequest(t), Held: i%7 == 6}
			waiters, byID[w.ID] = append(waiters, w), w
		}
		turns := Schedule(s, nil, rapid.Permutation(waiters).Draw(t, "order"), "0")
		granted, latest := map[string]int64{}, map[int]time.Time{}
		for _, turn := range turns {
			w := byID[turn.ID]
			if w.Since.Before(latest[w.User]) || w.Held && turn.Err == nil {
				t.Fatalf("waiter %s is served out of turn", w.ID)
			}
			latest[w.User] = w.Since
			for _, g := range turn.Choice.GPUs {
				if granted[g.UUID] += w.Request.Need.Bytes; granted[g.UUID] > g.Free {
					t.Fatalf("GPU %d is overbooked", g.Index)
				}
			}
		}
		if len(turns) != len(waiters) {
			t.Fatal("a waiter was lost")
		}
	})
}

func TestAWaiterHoldsBackOnlyWhatJobsWillFree(t *testing.T) {
	for name, c := range map[string]struct {
		claim    Claim
		heldBack bool
	}{
		"a gpurun job":               {Claim{PIDs: []int{7}}, true},
		"a job in another container": {Claim{Opaque: true}, true},
		"an outsider beside a job":   {Claim{}, false},
		"an abandoned job":           {Claim{Abandoned: true}, false},
	} {
		s := Snapshot{GPUs: []GPU{card(0, 10*gib), card(1, 0)}}
		s.GPUs[0].Processes = []Process{{PID: 7, Bytes: 10 * gib}}
		c.claim.ID, c.claim.Shares = "running", []Share{{UUID: s.GPUs[0].UUID}}
		turns := Schedule(s, []Claim{c.claim}, []Waiter{{ID: "big", Request: Request{Count: 2, Exclusive: true}}, {ID: "small", Last: true}}, "")
		if refusal, _ := errors.AsType[*Refusal](turns[1].Err); (refusal != nil) != c.heldBack {
			t.Errorf("%s: the small job got %v", name, turns[1].Err)
		}
	}
}

func labels(gpus []GPU) string { return strings.TrimLeft(Describe(gpus...), "GPUs ") }
