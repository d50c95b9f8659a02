package batch

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
)

func TestAListingThatIsNearlyDueIsNotLeftToTheNextTurn(t *testing.T) {
	t.Setenv("PATH", t.TempDir()) // there is no squeue
	store := history.Store{Dir: filepath.Join(t.TempDir(), "history")}
	if err := os.Mkdir(store.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	before := time.Now().Add(400*time.Millisecond - waitEvery)
	lastAsked.Store(&before)
	defer lastAsked.Store(nil)
	Follow(t.Context(), store, job.List{queued("a", "7").Job()})
	if gap := lastAsked.Load().Sub(before); gap < waitEvery {
		t.Errorf("the next listing is %v after the last", gap)
	}
}
