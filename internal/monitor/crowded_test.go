package monitor

import (
	"testing"
	"time"

	"github.com/gpurun/gpurun/placement"
)

func TestAFullCardOutlastsTheSamplesOfTheEnding(t *testing.T) {
	full, empty := share{placement.GPU{Free: 1}, 99}, share{placement.GPU{Free: 100}, 0}
	for goesOnFor, want := range map[time.Duration]int64{time.Second: 1, time.Minute: 100} {
		var job track
		job.recent.add(0, full)
		job.recent.add(0, full)
		for at := time.Duration(0); at < goesOnFor; at += 100 * time.Millisecond {
			job.recent.add(at, empty)
		}
		if got := job.fullest(placement.Snapshot{}).gpu.Free; got != want {
			t.Errorf("%v after it let go: %d bytes free at the fullest, want %d", goesOnFor, got, want)
		}
	}
}
