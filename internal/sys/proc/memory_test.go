package proc

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAStuckProcessIsWaitedForOnlyOnce(t *testing.T) {
	pid := startChild(t)
	synctest.Test(t, func(t *testing.T) {
		unstuck := make(chan struct{})
		answers := func() bool {
			return readMemory(pid, "cmdline", memoryTimeout, func([]byte) bool {
				<-unstuck
				return true
			})
		}
		began := time.Now()
		for range 3 {
			if answers() {
				t.Error("a read that hangs gave an answer")
			}
		}
		if waited := time.Since(began); waited != memoryTimeout {
			t.Errorf("waited %v, want %v", waited, memoryTimeout)
		}
		close(unstuck)
		synctest.Wait()
		if !answers() {
			t.Error("the process still counts as stuck")
		}
	})
}
