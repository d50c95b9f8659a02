package history

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

// This is a sweep as format version 1 stores it, left by a feeder on another host. It must open for good.
const (
	storedFeed = "3fa85f64"
	planV1     = `{"version":1,"plan":{"command":["train","{lr}"],"table":[{"names":["lr"],"rows":[["0.1"],["0.2"],["0.3"]]}],"queued":"2024-12-01T00:00:00Z"}}`
	feedV1     = `{"version":1,"run":{"version":1,"id":"3fa85f64","name":"lr","host":"far","queued":"2024-12-01T00:00:00Z","log":"x","sweep":"3fa85f64"},"scope":{"boot":"other"}}`
)

func storeWithFeed(t *testing.T) Store {
	t.Helper()
	s := newStore(t)
	must(t, os.Mkdir(s.sweepDir(), 0o700))
	write(t, s.sweepDir(), storedFeed+planSuffix, planV1)
	write(t, s.sweepDir(), storedFeed+suffix, feedV1)
	must(t, detached(t, s, storedFeed).Close())
	return s
}

func statesOf(t *testing.T, s Store) (states string) {
	t.Helper()
	all, err := s.Load()
	must(t, err)
	for _, j := range all.Jobs.Where(func(j *job.Job) bool { return j.Sweep == storedFeed }) {
		states += fmt.Sprint(j.ID[len(storedFeed):], ":", j.State, " ")
	}
	return states
}

func TestAFeedStandsForItsRunsThatHaveNoFile(t *testing.T) {
	s := storeWithFeed(t)
	must(t, s.EndUnfed(storedFeed+"r2", Run{Cancelled: true}))
	run, err := s.Look(storedFeed + "r3")
	must(t, err)
	got := fmt.Sprint(run.Command, run.Parameters, statesOf(t, s))
	_, err = s.GiveUp("far")
	must(t, err)
	if got += statesOf(t, s); got != "[train 0.3] lr=0.3r1:queued r2:cancelled r3:queued r1:failed r2:cancelled r3:failed " {
		t.Error(got)
	}
}

// A run whose file was pruned would pass for unfed, and be run again.
func TestASweepIsPrunedWhole(t *testing.T) {
	s := storeWithFeed(t)
	must(t, s.EndUnfed(storedFeed+"r1", Run{}))
	left := func(after time.Duration) string {
		must(t, s.prune(time.Now().Add(after), s.expiredRuns))
		return fmt.Sprint(statesOf(t, s), exists(s.submissionPath(storedFeed)), exists(s.planPath(storedFeed)))
	}
	for i := range job.KeepCount {
		later := time.Now().Add(time.Hour).Format(time.RFC3339)
		write(t, s.Dir, fmt.Sprintf("20241225T104331.325468-%d-0-0.json", i), fmt.Sprintf(`{"version":1,"id":"%d","started":%q}`, i, later))
	}
	const late = job.KeepTime + time.Hour
	if got := left(late); got != "r1:succeeded r2:queued r3:queued true true" {
		t.Error("while it is live:", got)
	}
	_, err := s.GiveUp("far")
	must(t, err)
	if got := left(KeepSubmissions + time.Hour); got != "r1:succeeded r2:failed r3:failed false true" {
		t.Error("after a week:", got)
	}
	left(late)
	left(late)
	if got := left(late); got != "false false" {
		t.Error("after a month:", got)
	}
}
