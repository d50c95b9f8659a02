package proc

import (
	"runtime"
	"slices"
	"testing"
)

func TestFilterKeepsTheOrderAndTheCallersCores(t *testing.T) {
	var pids, want []int
	for pid := range 5 * pidsPerWorker {
		pids = append(pids, pid)
		if pid%3 == 0 {
			want = append(want, pid)
		}
	}
	before := runtime.GOMAXPROCS(0)
	defer runtime.GOMAXPROCS(before)
	for _, cores := range []int{1, 3} {
		runtime.GOMAXPROCS(cores)
		got := Filter(pids, func() func(int) bool {
			if now := runtime.GOMAXPROCS(0); now != cores {
				t.Errorf("GOMAXPROCS is %d during the scan, want %d", now, cores)
			}
			return func(pid int) bool { return pid%3 == 0 }
		})
		if !slices.Equal(got, want) {
			t.Errorf("on %d cores: got %v", cores, got)
		}
	}
}
