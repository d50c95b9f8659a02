package jobs

import (
	"testing"

	"github.com/gpurun/gpurun/internal/ledger"
)

func TestAFollowerIsCancelledFirstEvenWithoutTheHistory(t *testing.T) {
	first := ledger.Entry{Record: ledger.Record{ID: "first"}}
	follower := ledger.Entry{Record: ledger.Record{ID: "follower", Want: ledger.Want{After: []string{"first"}}}}
	if wave := nextWave([]ledger.Entry{first, follower}, nil); len(wave) != 1 || wave[0].ID != follower.ID {
		t.Errorf("%+v", wave)
	}
}
