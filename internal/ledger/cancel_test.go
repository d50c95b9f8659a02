package ledger

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// The record names no launcher, so there is nobody to signal.
func TestCancelTellsOfAJobThatOutlivesItsSupervisors(t *testing.T) {
	l := Ledger{Path: filepath.Join(t.TempDir(), "state")}
	d, err := createDir(l.Path)
	if err != nil {
		t.Fatal(err)
	}
	defer d.close()
	claim, err := publishClaim(d, 0, Record{Version: version, ID: "a", Scope: proc.Here(), Shares: []Share{{UUID: "GPU-a"}}})
	if err != nil {
		t.Fatal(err)
	}
	state, _ := l.Read()
	survivor, _ := proc.ReadStat(os.Getpid())
	claim.Abandon([]proc.ID{survivor.ID})

	cancelled, err := l.Cancel(state.Jobs)
	_, left := errors.AsType[*LeftoversError](err)
	if !left || err.Error() != "job a has left processes behind" || cancelled.Running != 1 {
		t.Fatalf("got %+v, %v", cancelled, err)
	}
}
