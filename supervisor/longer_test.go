package supervisor_test

import (
	"syscall"
	"testing"
	"time"
)

func TestTerminateWithinMayGiveMoreThanTheGrace(t *testing.T) {
	c := script("echo; exec sleep 60")
	c.Grace = 0
	job := startAndAwaitLine(t.Context(), t, c)
	job.TerminateWithin(time.Minute)
	if r := job.Wait(); r.Status.Signal() != syscall.SIGTERM {
		t.Errorf("got %+v", r)
	}
}
