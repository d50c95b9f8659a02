package monitor

import (
	"testing"

	"github.com/gpurun/gpurun/placement"
)

func TestAFullCardIsForgottenOnlyIfTheJobGoesOn(t *testing.T) {
	for goesOn, want := range map[bool]int64{false: 1, true: 100} {
		job := track{latest: share{placement.GPU{Free: 1}, 99}}
		job.remember(true)
		job.remember(true)
		job.latest = share{placement.GPU{Free: 100}, 0}
		job.remember(goesOn)
		job.remember(goesOn)
		if got := job.fullest(placement.Snapshot{}).gpu.Free; got != want {
			t.Errorf("it goes on: %v; %d bytes free at the fullest, want %d", goesOn, got, want)
		}
	}
}
