package proc

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAKilledProcessIsExiting(t *testing.T) {
	child, _ := ReadStat(startChild(t))
	if Exiting(child.ID) {
		t.Fatal("a sleeping process is exiting")
	}
	if err := child.Signal(unix.SIGKILL); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); !Exiting(child.ID); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a killed process is not exiting")
		}
	}
	if Exiting(ID{PID: child.PID, Start: child.Start + 2}) {
		t.Error("another process with its PID is exiting")
	}
}

func TestAPendingKillCountsAsExiting(t *testing.T) {
	for pending, want := range map[string]bool{"256": true, "16384": false} {
		stat := "812 (a) b) D 7 8 9 0 -1 4194560 9 0 0 0 0 0 0 0 20 0 3 0 2216 1 2 3 4 5 6 7 8 " + pending + " 0 0 0"
		if got := threadExits([]byte(stat)); got != want {
			t.Errorf("with %s pending: %t", pending, got)
		}
	}
}
