package driver

import (
	"slices"
	"testing"

	"github.com/gpurun/gpurun/placement"
)

func TestThreadsOfOneProcessAreListedOnce(t *testing.T) {
	type list = []placement.Process
	owners := map[int]int{11: 10, 12: 10}
	for name, c := range map[string]struct {
		used         int64
		listed, want list
	}{
		"each has its part":    {700, list{{PID: 11, Bytes: 300}, {PID: 12, Bytes: 400}}, list{{PID: 10, Bytes: 700}}},
		"each has the whole":   {700, list{{PID: 11, Bytes: 700}, {PID: 12, Bytes: 700}}, list{{PID: 10, Bytes: 700}}},
		"one has no figure":    {700, list{{PID: 11, Bytes: unknown}, {PID: 12, Bytes: 400}}, list{{PID: 10, Bytes: 400}}},
		"one draws":            {700, list{{PID: 11, Bytes: 1, Resident: true}, {PID: 12, Bytes: 2}}, list{{PID: 10, Bytes: 3}}},
		"one cannot be placed": {700, list{{PID: 11, Bytes: 1}, {PID: 99, Bytes: 2}}, list{{PID: 10, Bytes: 1}, {PID: 99, Bytes: 2}}},
	} {
		got := byOwner(placement.GPU{Used: c.used, Processes: c.listed}, owners)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
