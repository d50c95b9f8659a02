package supervisor

import (
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/gpurun/gpurun/internal/sys/wire"
)

func TestAChattyJobDoesNotKeepTheWatchBusy(t *testing.T) {
	master, slave, err := pty.Open()
	if err != nil {
		t.Skipf("no pseudo-terminal: %v", err)
	}
	defer master.Close()
	defer slave.Close()
	f := newForceQuit(&terminal{fd: int(slave.Fd())}, false)
	defer f.stopWatching()

	began := time.Now()
	for looks := range 10 * lookBurst {
		watch, resumeAt := f.awaited(began)
		if watch < 0 {
			if looks < lookBurst || !resumeAt.After(began) {
				t.Errorf("paused after %d looks, for %v", looks, resumeAt.Sub(began))
			}
			return
		}
		if _, err := slave.WriteString("."); err != nil {
			t.Fatal(err)
		}
		wire.Await(time.Now().Add(time.Second), watch)
		f.lookForPrompt(0)
	}
	t.Error("the watch never paused")
}

func TestOnlyRecentPressesCount(t *testing.T) {
	f := forceQuit{watch: -1, presses: []time.Time{time.Now().Add(-pressWindow - time.Second), time.Now()}}
	if got := f.press(0); got != 2 {
		t.Errorf("%d presses counted, want 2", got)
	}
}
