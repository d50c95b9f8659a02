package supervisor_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/supervisor"
)

func killKeeper(t *testing.T, job *supervisor.Job) supervisor.Result {
	t.Helper()
	must(t, job.Keeper().Signal(syscall.SIGKILL))
	r := job.Wait()
	if !r.KeeperLost {
		t.Fatalf("got %+v", r)
	}
	return r
}

func TestATakeOverSparesWhatAnEarlierJobKept(t *testing.T) {
	marked := func(text string) supervisor.Command {
		c := script(text)
		c.Marker = "JOB=again"
		c.Env = append(c.Env, c.Marker)
		return c
	}
	first := marked(`sleep 60 & until [ "$(cat /proc/$!/comm)" = sleep ]; do :; done`)
	first.Keep = []string{"sleep"}
	daemon := run(t, first).Kept[0].ID
	t.Cleanup(func() {
		_ = daemon.Signal(syscall.SIGKILL)
		_, _ = syscall.Wait4(daemon.PID, nil, 0, nil)
	})

	// Start times are in hundredths of a second.
	await(t, func() bool { return daemon.Age() > 20*time.Millisecond })
	killKeeper(t, startAndAwaitLine(t.Context(), t, marked("echo; exec sleep 60")))
	if !daemon.Alive() {
		t.Error("the daemon was ended")
	}
}

func TestATakeOverSparesAWriteThatHangs(t *testing.T) {
	c := script("echo; exec sleep 60")
	c.Grace = time.Second
	job := startAndAwaitLine(t.Context(), t, c)

	// Opening a FIFO hangs until someone opens its other end.
	fifo := filepath.Join(t.TempDir(), "fifo")
	must(t, syscall.Mkfifo(fifo, 0o600))
	written := make(chan error, 1)
	go func() { written <- slowfs.Write(slowfs.Sync(fifo)) }()
	await(t, func() bool {
		for pid := range proc.OwnChildren() {
			if child, _ := proc.ReadStat(pid); child.Session == pid {
				return true
			}
		}
		return false
	})

	r := killKeeper(t, job)
	if len(r.Leftovers)+len(r.Doubtful) > 0 {
		t.Errorf("got %+v", r)
	}
	otherEnd, err := os.OpenFile(fifo, os.O_RDWR, 0)
	must(t, err)
	defer otherEnd.Close()
	must(t, <-written)
}
