package jobs

import (
	"os"
	"testing"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ledger"
)

// A feeder that is passed over goes on starting runs.
func TestCancellingASweepReachesItsFeeder(t *testing.T) {
	const sweep, feed = "3fa85f64", "0b1c2d3e"
	entry := func(id string, runs int) ledger.Entry {
		return ledger.Entry{Record: ledger.Record{ID: id, Name: "lr"}, User: os.Geteuid(), Note: ledger.Note{Progress: ledger.Progress{Runs: runs}}}
	}
	run := func(row int, state job.State, unfed bool) *job.Job {
		return &job.Job{ID: job.RunID(feed, row), Name: "lr", Sweep: sweep, State: state, Unfed: unfed, Host: history.ThisHost()}
	}
	feeder := entry(feed, 1)
	state := ledger.State{Queue: []ledger.Entry{entry(feed+"r1", 0), entry(feed+"r2", 0)}, Asides: []ledger.Entry{feeder}}
	// The first run has ended since the ledger was read.
	stored := job.List{run(1, job.Succeeded, false), run(2, job.Queued, false), run(3, job.Queued, true)}

	for name, c := range map[string]struct {
		known job.List
		word  string
		whole bool
	}{
		"by its ID":                {stored, sweep, true},
		"by name":                  {stored, "lr", true},
		"its last run":             {stored, feed + "r3", false},
		"with no history":          {nil, feed, true},
		"by name, with no history": {nil, "lr", true},
		"a run, with no history":   {nil, feed + "r2", false},
	} {
		f := finderAmong(c.known, state)
		entries, unfed, err := f.find(c.word)
		chosen := choice{meant: map[owned]bool{}}
		for _, e := range entries {
			chosen.meant[owned{e.User, e.ID}] = true
		}
		chosen.addUnfed(unfed, f.known.Live())
		if err != nil || chosen.has(feeder) != c.whole || c.whole && len(chosen.rows) > 0 {
			t.Errorf("%s: %+v, %v", name, chosen, err)
		}
	}
}
