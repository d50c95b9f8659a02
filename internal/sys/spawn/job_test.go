package spawn

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// PIDs below 4096 are the hard case, and a new namespace has no others.
func TestTheTripwireNamesAJobWithASmallPID(t *testing.T) {
	if os.Getpid() != 1 {
		rerunAsInit(t)
		return
	}
	var tripwire [2]int
	must(t, unix.Pipe2(tripwire[:], unix.O_CLOEXEC))
	if got := ArmedBy(tripwire); got != 0 {
		t.Errorf("armed by %d before any job ran", got)
	}
	executed, failure, err := os.Pipe()
	must(t, err)
	pid, err := Job{
		Path: "/bin/sh", Args: []string{"sh", "-c", ":"}, State: Inherited(),
		Terminal: -1, Tripwire: tripwire, Errors: int(failure.Fd()),
	}.Start()
	must(t, err)
	must(t, failure.Close())
	_, err = io.ReadAll(executed)
	must(t, err)
	if got := ArmedBy(tripwire); got != pid {
		t.Errorf("armed by %d, want %d", got, pid)
	}
}

func rerunAsInit(t *testing.T) {
	t.Helper()
	run := func(test string) ([]byte, error) {
		cmd := exec.Command(os.Args[0], "-test.run=^"+test+"$")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Setsid: true}
		if os.Geteuid() != 0 {
			cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		}
		return cmd.CombinedOutput()
	}
	if out, err := run(""); err != nil {
		t.Skipf("cannot make a PID namespace: %v %s", err, out)
	}
	if out, err := run(t.Name()); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
