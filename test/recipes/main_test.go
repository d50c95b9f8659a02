//go:build recipes

// Package recipes runs the commands of docs/recipes.md with the real programs.
package recipes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// machine has four GPUs, of which jobs get only the last two, and the files of
// testdata. The programs are those beside GPURUN_TEST_PYTHON.
func machine(t *testing.T) *rig.Machine {
	t.Helper()
	t.Parallel()
	m := rig.New(t, "idle-4").WithPython().With(
		"GPURUN_EXCLUDE=0,1", "OMP_NUM_THREADS=1",
		// A job that waits this out, or for the last call, outlasts the tests' patience.
		"GPURUN_GRACE=120",
		// No job outlives a failed test for long.
		"GPURUN_TIME_LIMIT=5m",
		"DO_NOT_TRACK=1", "HF_HUB_OFFLINE=1", "RAY_USAGE_STATS_ENABLED=0", "UV_OFFLINE=1", "CONDA_OFFLINE=1",
	)
	m.NeedToRun(rig.Offline)
	rig.Must(t, os.CopyFS(m.Dir, os.DirFS("testdata")))
	rig.Must(t, os.Mkdir(m.Path("home"), 0o777))
	return m.With("TMPDIR=" + m.Dir)
}

// start runs a bash script with no network but loopback.
func start(m *rig.Machine, script string) *rig.Process {
	m.T.Helper()
	m.Write("script", script)
	return m.Start(rig.Offline + "bash script")
}

// awaitTrainers waits until n run, and returns what each was given, sorted.
func awaitTrainers(m *rig.Machine, p *rig.Process, n int) []string {
	m.T.Helper()
	rig.Eventually(2*rig.Patience, func() bool { return len(lines(m, "up")) == n || !p.Running() })
	if len(lines(m, "up")) != n {
		m.T.Fatalf("the trainers do not start:\n%s%s", p.Stdout(), p.Stderr())
	}
	return slices.Sorted(slices.Values(lines(m, "gpus")))
}

// terminateJobs sends SIGTERM to the gpurun of each job on the machine.
func terminateJobs(m *rig.Machine) {
	m.T.Helper()
	for _, job := range m.Status().Jobs {
		rig.Must(m.T, rig.Identify(job.PID).Signal(syscall.SIGTERM))
	}
}

// endJobs asks the jobs to end, and requires that their trainers save after one
// SIGTERM each, and that nothing is left.
func endJobs(m *rig.Machine, p *rig.Process) rig.Result {
	m.T.Helper()
	terminateJobs(m)
	r := p.Wait().Says("memory freed").Omits("--grace")
	trainers := len(lines(m, "up"))
	equal(m, "checkpoints", len(lines(m, "saved")), trainers)
	equal(m, "SIGTERMs", len(lines(m, "sigterms")), trainers)
	equal(m, "survivors", survivors(m), nil)
	return r
}

// survivors lists the commands that still run in the machine's directory.
func survivors(m *rig.Machine) (commands []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if dir, _ := os.Readlink(link); strings.HasPrefix(dir+"/", m.Dir+"/") {
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(link), "cmdline"))
			commands = append(commands, string(command))
		}
	}
	return commands
}

func lines(m *rig.Machine, name string) []string {
	return strings.FieldsFunc(m.Read(name), func(r rune) bool { return r == '\n' })
}

func equal[T any](m *rig.Machine, what string, got, want T) {
	m.T.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		m.T.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// given is what awaitTrainers returns for trainers on these GPUs.
func given(gpus ...string) (lines []string) {
	for _, list := range gpus {
		lines = append(lines, list+" PCI_BUS_ID")
	}
	return lines
}
