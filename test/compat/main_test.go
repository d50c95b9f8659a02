// Package compat holds gpurun to what release c877f53 promised: its Go API, its
// JSON and its stored formats. testdata/README.md says where the fixtures are from.
package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

const module = "github.com/gpurun/gpurun"

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// machine starts a parallel test on one idle card, which the fixtures name.
func machine(t *testing.T) *rig.Machine {
	t.Helper()
	t.Parallel()
	return rig.New(t, `gpu "Simulated RTX 3090" total=24G uuid=`+cardUUID)
}

const cardUUID = "GPU-5a1c0de0-0000-4000-8000-00000000c877"

// released returns the machine with the released binary as its gpurun, or skips.
func released(m *rig.Machine) *rig.Machine {
	m.T.Helper()
	path := os.Getenv("GPURUN_TEST_RELEASED")
	if path == "" {
		m.T.Skip("set GPURUN_TEST_RELEASED to the absolute path of a gpurun built from c877f53")
	}
	// A copy, because a throw-away user may not reach the original.
	binary, err := os.ReadFile(path)
	rig.Must(m.T, err)
	rig.Must(m.T, os.Mkdir(m.Path("released"), 0o755))
	m.Write("released/gpurun", string(binary))
	return m.With("PATH=" + m.Path("released") + ":" + rig.Bin + ":/usr/bin:/bin")
}

// fixture returns a file that the release wrote.
func fixture(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(fixtureDir, name))
	rig.Must(t, err)
	return string(content)
}

const fixtureDir = "testdata/written"

// fixtures returns the names that match a pattern. There must be some.
func fixtures(t *testing.T, pattern string) []string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(fixtureDir, pattern))
	if len(paths) == 0 {
		t.Fatalf("no fixture matches %s", pattern)
	}
	for i, path := range paths {
		paths[i] = strings.TrimPrefix(path, fixtureDir+"/")
	}
	return paths
}

// output runs a tool in the repository, and returns its stdout.
func output(t *testing.T, env []string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = rig.Root
	cmd.Env = append(os.Environ(), env...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, stderr.String())
	}
	return string(stdout)
}
