package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// Container is a prefix that runs a command as PID 1 of a namespace of its own.
const Container = "unshare --pid --fork --kill-child --mount-proc "

// NeedNamespaces skips the test unless Container works.
func (m *Machine) NeedNamespaces() {
	m.T.Helper()
	if r := m.Run(Container + "true"); r.Code != 0 {
		m.T.Skipf("cannot make namespaces: %s", r.Stderr)
	}
}

// MainContained is Main in a PID namespace, for tests that need root. No signal can
// reach anything outside it, and nothing in it outlives the tests.
func MainContained(m *testing.M) int {
	if os.Getenv("RIG_CONTAINED") != "" && proc.InContainer() {
		return Main(m)
	}
	container := strings.Fields(Container)
	if out, err := exec.Command(container[0], append(container[1:], "true")...).CombinedOutput(); err != nil || os.Geteuid() != 0 {
		fmt.Printf("skipped: these tests need root, for their users and their PID namespace. %s\n", out)
		if os.Getenv("CI") != "" {
			return 1
		}
		return 0
	}
	// bash, as PID 1, reaps the orphans. A process group reaches across namespaces,
	// hence the new session.
	cmd := exec.Command(container[0], slices.Concat(container[1:], []string{"setsid", "bash", "-c", `"$@"; exit`, "-"}, os.Args)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "RIG_CONTAINED=1"), os.Stdout, os.Stderr
	// unshare ignores Ctrl-C, so it dies with this thread, and the namespace with it.
	runtime.LockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	err := cmd.Run()
	if err == nil {
		return 0
	}
	if _, failed := errors.AsType[*exec.ExitError](err); !failed {
		fmt.Fprintln(os.Stderr, err)
	}
	return max(1, cmd.ProcessState.ExitCode())
}
