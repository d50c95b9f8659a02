package placement

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// verdict is "fits", "waits" or "never".
func verdict(s Snapshot, claims []Claim, r Request) string {
	_, err := Choose(s, claims, r)
	refusal, refused := errors.AsType[*Refusal](err)
	switch {
	case !refused:
		return "fits"
	case refusal.Never:
		return "never"
	}
	return "waits"
}

func withProcess(g GPU, pid int, bytes int64) GPU {
	g.Processes = append(slices.Clone(g.Processes), Process{PID: pid, Bytes: bytes})
	g.Used, g.Free = g.Used+bytes, g.Free-bytes
	return g
}

func TestEqualFractionsFillACardExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := card(0, rapid.Int64Range(0, 200<<20).Draw(t, "used when idle"))
		g.Total += rapid.Int64Range(0, gib).Draw(t, "kept by the driver")
		parts := rapid.IntRange(1, 10).Draw(t, "parts")
		r := Request{Need: Size{Fraction: 1 / float64(parts)}, Reserve: true}
		var claims []Claim
		var reserved int64
		for i := range parts {
			choice, err := Choose(Snapshot{GPUs: []GPU{g}}, claims, r)
			if err != nil {
				t.Fatalf("job %d: %v", i, err)
			}
			claims = append(claims, Claim{ID: fmt.Sprint(i), Shares: choice.Shares})
			reserved += choice.Shares[0].Reserved
		}
		if got := verdict(Snapshot{GPUs: []GPU{g}}, claims, r); got != "waits" || reserved > g.Free {
			t.Fatalf("%d of %d bytes are reserved, and one more job %s", reserved, g.Free, got)
		}
	})
}

func TestANUMACardIsJudgedByItsProcesses(t *testing.T) {
	cached := card(0, 6*gib)
	cached.NUMA = true
	unlisted := cached
	unlisted.Listed = false
	for want, g := range map[string]GPU{"fits": cached, "waits": withProcess(cached, 7, gib), "never": unlisted} {
		if got := verdict(Snapshot{GPUs: []GPU{g}}, nil, Request{Exclusive: true}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// instances returns a card with two GPU instances, of which the first has two
// compute instances.
func instances() []GPU {
	var gpus []GPU
	for i, ids := range [][2]int{{1, 0}, {1, 1}, {2, 0}} {
		g := card(0, 0)
		g.UUID, g.MIG = fmt.Sprint("MIG-", i), &MIG{CardUUID: g.UUID, Number: i, GPUInstance: ids[0], ComputeInstance: ids[1]}
		gpus = append(gpus, g)
	}
	return gpus
}

func TestComputeInstancesShareTheirMemoryAndClaims(t *testing.T) {
	s := Snapshot{GPUs: instances()[:2]}
	s.GPUs[0] = withProcess(s.GPUs[0], 7, 4*gib)
	s.GPUs[1].Used, s.GPUs[1].Free = s.GPUs[0].Used, s.GPUs[0].Free
	claims := []Claim{{ID: "a", Shares: []Share{{UUID: "MIG-0", Reserved: 10 * gib}}, PIDs: []int{7}}}
	if got := s.Available(s.GPUs[1], claims); got != 14*gib {
		t.Errorf("%d available on the other instance", got)
	}
	if got := verdict(s, claims, Request{Exclusive: true}); got != "waits" {
		t.Errorf("an exclusive job %s", got)
	}
	turns := Schedule(s, claims, []Waiter{{ID: "b", Request: sized(10)}, {ID: "c", Request: sized(10)}}, "")
	if got := labels(turns[0].Choice.GPUs); got != "0:1" || turns[1].Err == nil {
		t.Errorf("the first waiter got %q, and the second %v", got, turns[1].Choice.GPUs)
	}
}

func TestAJobHasOneComputeInstanceOfEachGPUInstance(t *testing.T) {
	s := Snapshot{GPUs: instances()}
	if got := verdict(s, nil, Request{Count: 2}); got != "never" || len(s.Together(s.GPUs)) > 0 {
		t.Errorf("before driver 570 a job with two instances %s", got)
	}
	s.ManyInstances = true
	choice, _ := Choose(s, nil, Request{Count: 2})
	if labels(choice.GPUs) != "0:0,0:2" || labels(s.Together(s.GPUs)) != "0:0,0:2" {
		t.Errorf("got %s, and together %s", labels(choice.GPUs), labels(s.Together(s.GPUs)))
	}
	if _, err := Choose(s, nil, Request{Count: 3}); err == nil || !strings.Contains(err.Error(), "count once") {
		t.Errorf("three instances: %v", err)
	}
}

func TestANestedRequestNeverWaitsForItsOwnParentOrItsNeighbour(t *testing.T) {
	g := withProcess(withProcess(card(0, 0), 7, gib), 8, gib)
	share := []Share{{UUID: g.UUID, Reserved: 4 * gib}}
	both := []Claim{{ID: "parent", Shares: share, PIDs: []int{7}}, {ID: "neighbour", Shares: share, PIDs: []int{8}}}
	inside := func(id string) []Claim {
		return append(slices.Clone(both), Claim{ID: "inner", Within: id, Exclusive: true, Shares: []Share{{UUID: g.UUID}}})
	}
	inTurn := Request{Exclusive: true, AmongSiblings: true}
	for name, c := range map[string]struct {
		claims  []Claim
		request Request
		want    string
	}{
		"in turn":                       {both, inTurn, "fits"},
		"in turn, after a sibling":      {inside("parent"), inTurn, "waits"},
		"in turn, beside a cousin":      {inside("neighbour"), inTurn, "fits"},
		"an idle GPU":                   {both, Request{Exclusive: true}, "never"},
		"what the parent has left":      {both, sized(3), "fits"},
		"all that the parent reserved":  {both, sized(4), "never"},
		"more than an unsized one left": {[]Claim{{ID: "parent", Shares: []Share{{UUID: g.UUID}}, PIDs: []int{7}}}, sized(24), "never"},
	} {
		c.request.Within = "parent"
		if got := verdict(Snapshot{GPUs: []GPU{g}}, c.claims, c.request); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
