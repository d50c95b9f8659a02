package devices

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/placement"
)

func cards(n int) (gpus []placement.GPU) {
	for i := range n {
		gpus = append(gpus, placement.GPU{Index: i, UUID: fmt.Sprintf("GPU-a%d-0", i)})
	}
	return gpus
}

func labels(gpus []placement.GPU) string {
	return strings.Join(lists.Map(gpus, placement.GPU.Label), ",")
}

func TestVisible(t *testing.T) {
	for value, want := range map[string]string{
		"": "", "2,1": "2,1", "0,2,-1,1": "0,2", "-1": "", "9,0": "", "all": "", "NoDevFiles": "", "0,,1": "0", "0,1,0": "", "0, 1": "0,1",
		"1x,2y": "1,2", "+3": "3", "-0": "0", "0-3": "0", "0 1": "0", "1,GPU-a2": "1", "GPU-a2,1": "2", "GPU-a2-0,GPU-a1": "2,1",
		"GPU-a": "", "GPU-a1,GPU-f": "1", "GPU-a1, GPU-a2": "1", "GPU-a1,GPU-a1-0": "", "99999999999999999999": "",
	} {
		if got := labels(Visible(cards(4), value)); got != want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}

func TestExportedListsReadBackAndEndAtABadEntry(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := cards(8)
		some := rapid.Permutation(all).Draw(t, "order")[:rapid.IntRange(1, 8).Draw(t, "count")]
		value := placement.Export(some, rapid.Bool().Draw(t, "uuids"))
		bad := rapid.SampledFrom([]string{"", "-1", "8", "none", "GPU-zz"}).Draw(t, "bad")
		selected, err := Select(all, value)
		for _, got := range [][]placement.GPU{Visible(all, value), Visible(all, value+","+bad+","+value), selected} {
			if labels(got) != labels(some) || err != nil {
				t.Fatalf("%q gives %s, %v", value, labels(got), err)
			}
		}
		if Visible(all, value+","+value) != nil {
			t.Fatal("a repeat must void the list")
		}
	})
}

func FuzzLists(f *testing.F) {
	for _, seed := range []string{"0,1", "GPU-a1", "MIG-GPU-a3/1/0", "MIG-b", "1-2", "3:0", "+0,-0"} {
		f.Add(seed)
	}
	gpus := cards(4)
	gpus[3].MIG, gpus[3].UUID = &placement.MIG{CardUUID: gpus[3].UUID, GPUInstance: 1}, "MIG-b"
	f.Fuzz(func(t *testing.T, value string) {
		// CUDA keeps the entries before the first bad one, whatever follows.
		if seen := Visible(gpus, "2,9,"+value); len(seen) != 1 || seen[0].Index != 2 {
			t.Fatalf("CUDA would see only GPU 2, not %v", placement.UUIDs(seen))
		}
		selected, err := Select(gpus, value)
		for _, g := range selected {
			if again, _ := Select(gpus, g.UUID); !slices.Equal(placement.UUIDs(again), []string{g.UUID}) {
				t.Fatalf("%s selects %v", g.UUID, placement.UUIDs(again))
			}
		}
		if (err == nil) != (len(selected) > 0) {
			t.Fatalf("%v, %v", selected, err)
		}
		for _, got := range [][]placement.GPU{Visible(gpus, value), selected} {
			if uuids := placement.UUIDs(got); len(slices.Compact(slices.Sorted(slices.Values(uuids)))) != len(got) {
				t.Fatalf("a GPU is listed twice: %v", uuids)
			}
		}
	})
}
