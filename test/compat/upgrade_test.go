package compat

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// A server is upgraded while jobs run. These tests have processes of their own stand in
// the files that release cb71a23 wrote.

// upgradeFixture returns such a file, with every process in it replaced.
func upgradeFixture(t *testing.T, name string, pid int, start string) string {
	content, err := os.ReadFile("testdata/upgrade/" + name)
	rig.Must(t, err)
	here := strings.ReplaceAll(string(content), recordedBoot, thisBoot(t))
	here = regexp.MustCompile(`"pid_namespace":\d+`).ReplaceAllString(here, fmt.Sprintf(`"pid_namespace":%d`, proc.Here().Namespace))
	return regexp.MustCompile(`"pid":\d+,"start":\d+`).ReplaceAllString(here, fmt.Sprintf(`"pid":%d,"start":%s`, pid, start))
}

// startOf returns a process's start time just as /proc shows it.
func startOf(t *testing.T, pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	rig.Must(t, err)
	return strings.Fields(string(stat))[21]
}

// store puts a file of the machine's user in the state directory, and returns its path.
func store(m *rig.Machine, name, content string) string {
	path := m.Path("state/" + name)
	rig.Must(m.T, os.MkdirAll(m.Path("state"), 0o777))
	rig.Must(m.T, os.Chmod(m.Path("state"), 0o777|os.ModeSticky))
	rig.Must(m.T, os.WriteFile(path, []byte(content), 0o644))
	rig.Must(m.T, os.Chown(path, m.UID, m.UID))
	return path
}

// asLauncher starts a process that has a record locked, and returns how it ended.
func asLauncher(t *testing.T, m *rig.Machine, name, fixture string) (wait func() syscall.Signal) {
	f, err := os.OpenFile(store(m, name, ""), os.O_RDWR, 0)
	rig.Must(t, err)
	defer f.Close()
	rig.Must(t, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	launcher := m.Command("sleep 300")
	launcher.ExtraFiles = []*os.File{f}
	rig.Must(t, launcher.Start())
	t.Cleanup(func() { _, _ = launcher.Process.Kill(), launcher.Wait() })
	_, err = f.WriteString(upgradeFixture(t, fixture, launcher.Process.Pid, startOf(t, launcher.Process.Pid)))
	rig.Must(t, err)
	return func() syscall.Signal {
		_ = launcher.Wait()
		status, _ := launcher.ProcessState.Sys().(syscall.WaitStatus)
		return status.Signal()
	}
}

func TestAReleasedClaimIsHonouredShownAndCanBeCancelled(t *testing.T) {
	m := machine(t).AsNewUser()
	ended := asLauncher(t, m, "claim.0123456789abcdef", "claim.json")
	asLauncher(t, m, "wait.fedcba9876543210", "wait.json")

	// It does not lend, and its waiter holds nothing back.
	m.Run("gpurun -m 6G simjob").Exits(75).Omits("borrower")
	m.Run("gpurun -m 2G simjob").Exits(0)
	status := m.Status()
	if len(status.Jobs) != 1 || status.Jobs[0].Reserved != 20<<30 || len(status.Queue) != 0 {
		t.Fatalf("status shows %+v", status)
	}
	m.Run("gpurun status").Exits(0).Prints("lr-0.1")

	waiter := m.Start("gpurun -w simjob").Says("in line")
	m.Run("gpurun cancel " + status.Jobs[0].ID).Exits(0).Says("cancelled 1 running job")
	if signal := ended(); signal != 40 {
		t.Errorf("its launcher got signal %d", signal)
	}
	waiter.Wait().Exits(0)
}

func TestAReleasedNoteProvesALeftover(t *testing.T) {
	user := machine(t).AsNewUser()
	worker := abandonAsReleased(t, user)
	user.Run("gpurun clean --yes").Exits(0)
	worker.Wait().DiesOf(syscall.SIGTERM)
}

func TestAReleasedNoteProvesALeftoverInATimeNamespace(t *testing.T) {
	root := machine(t)
	user := root.AsNewUser()
	enter := fmt.Sprintf("unshare --time --fork --kill-child --boottime=86400 --setuid %d --setgid %[1]d ", user.UID)
	if r := root.Run(enter + "true"); r.Code != 0 {
		t.Skipf("cannot make a time namespace: %s", r.Stderr)
	}
	worker := abandonAsReleased(t, user)
	root.Run(enter + "gpurun clean --yes").Exits(0)
	worker.Wait().DiesOf(syscall.SIGTERM)
}

// abandonAsReleased starts a worker, which is all that is left of the release's job.
func abandonAsReleased(t *testing.T, m *rig.Machine) *rig.Process {
	worker := m.Start("simjob alloc 1G ready worker hold")
	m.PID("worker")
	store(m, "note.0123456789abcdef", upgradeFixture(t, "note.json", worker.PID, startOf(t, worker.PID)))
	store(m, "claim.0123456789abcdef", upgradeFixture(t, "claim.json", proc.MaxPID, "1"))
	return worker
}
