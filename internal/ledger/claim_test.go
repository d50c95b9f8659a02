package ledger

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// Claims come and go so fast that turn numbers are reused all the time, and the
// turns themselves are deleted. Only the second reading then keeps them apart.
func TestAnExclusiveClaimIsNeverHeldTwice(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	snapshot := placement.Snapshot{GPUs: []placement.GPU{{UUID: "GPU-a", Total: 1, Free: 1, Listed: true}}}
	var holders, wins atomic.Int32
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			l := Ledger{Path: path}
			for wins.Load() < 300 && !t.Failed() {
				a, err := l.apply(snapshot, Applicant{ID: NewID(), Since: time.Now(), Request: placement.Request{Exclusive: true}, Keeper: proc.ID{PID: 1}})
				if _, refused := errors.AsType[*placement.Refusal](err); refused || errors.Is(err, errLostRace) {
					_ = os.Remove(filepath.Join(path, turnPrefix+"0"))
					continue
				}
				if a.Claim == nil {
					t.Error(err, a.Unusable)
					return
				}
				if wins.Add(1); holders.Add(1) > 1 {
					t.Error("booked twice")
				}
				a.Claim.Update(Note{Top: 1})
				holders.Add(-1)
				a.Claim.Release()
			}
		})
	}
	wg.Wait()
}
