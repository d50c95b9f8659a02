package jobs

import (
	"os"
	"testing"

	"github.com/gpurun/gpurun/internal/ledger"
)

func TestOnlyRootAndOnlyAWholeIDSelectAnotherUsersJob(t *testing.T) {
	theirs := ledger.Entry{Record: ledger.Record{ID: "3fa85f64", Name: "training"}, User: os.Geteuid() + 1}
	f := finder{state: ledger.State{Jobs: []ledger.Entry{theirs}}}
	for word, want := range map[string]bool{"3fa85f64": os.Geteuid() == 0, "3fa85f6": false, "training": false, "*": false, "": false} {
		if found, _, err := f.toCancel(word); (len(found) == 1) != want || (err == nil) != want {
			t.Errorf("%q: found %d, with error %v", word, len(found), err)
		}
	}
	if all, _ := (Cancel{}).choose(f.state); len(all.meant) > 0 {
		t.Error("--all selects it")
	}
}
