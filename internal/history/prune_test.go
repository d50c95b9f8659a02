package history

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// detached stores what a detached job has, and returns its log, still open.
func detached(t *testing.T, s Store, id string) *os.File {
	t.Helper()
	must(t, s.Save(job.Submission{ID: id}))
	log, err := s.CreateLog(id)
	must(t, err)
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func TestAnEnvironmentGoesSevenDaysAfterItsJobsEnd(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("GPURUN_HISTORY", "")
	s, err := Default()
	must(t, err)
	for _, id := range []string{"ended", "live", "orphan"} {
		must(t, detached(t, s, id).Close())
	}
	must(t, s.Add(Run{ID: "ended"}))
	must(t, s.saveRecord(liveRecord{Run: Run{ID: "live", Queued: new(time.Now())}}))

	for _, step := range []struct {
		after time.Duration
		want  string
	}{
		{0, "true true true true"},
		{KeepSubmissions - time.Hour, "true true false true"},
		{KeepSubmissions + time.Hour, "false true false true"},
	} {
		must(t, s.prune(time.Now().Add(step.after), s.expiredRuns))
		got := fmt.Sprint(exists(s.submissionPath("ended")), exists(s.submissionPath("live")), exists(s.submissionPath("orphan")), exists(s.LogPath("ended")))
		if got != step.want {
			t.Errorf("after %v: %s, want %s", step.after, got, step.want)
		}
	}
}

func TestWhatAPruneLeaves(t *testing.T) {
	s := newStore(t)
	must(t, detached(t, s, "done").Close())
	inUse := detached(t, s, "writing")
	long := time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
	for _, id := range []string{"done", "writing"} {
		must(t, s.Add(Run{ID: id, Queued: &long, Ended: &long, Log: new(s.LogPath(id)), Command: []string{strings.Repeat("x", 1<<20)}}))
	}
	fill(t, s, job.KeepCount+5)
	write(t, s.Dir, "crashed.draft", released[:50])
	must(t, os.Chtimes(filepath.Join(s.Dir, "crashed.draft"), time.Time{}, long.Add(-2*time.Hour)))
	left := func(now time.Time) string {
		must(t, s.prune(now, s.expiredRuns))
		names, _ := list(s.Dir)
		return fmt.Sprint(len(names)-job.KeepCount, exists(s.LogPath("done")), exists(s.LogPath("writing")))
	}
	early, late := left(long.Add(job.KeepTime)), left(long.Add(job.KeepTime+time.Hour))
	must(t, inUse.Close())
	if got := early + ", " + late + ", " + left(long.Add(job.KeepTime+time.Hour)); got != "2 true true, 1 false true, 0 false false" {
		t.Error(got)
	}
}

func TestADamagedLiveRecordGoesInTime(t *testing.T) {
	s := newStore(t)
	must(t, s.write(touch(s.liveDir(), "empty.json")...))
	for damaged, after := range []time.Duration{job.KeepTime + time.Hour, job.KeepTime - time.Hour} {
		write(t, s.liveDir(), "empty.json", "")
		must(t, s.prune(time.Now().Add(after), s.expiredRuns))
		if c, err := s.Load(); err != nil || c.Damaged != damaged {
			t.Errorf("after %v: %+v, %v", after, c, err)
		}
	}
}
