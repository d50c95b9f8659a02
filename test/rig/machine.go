package rig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Patience is how long a condition may take to come true. It is no measure of
// speed: only a test that fails waits this long.
const Patience = 60 * time.Second

// A Machine is a directory with simulated GPUs, a state directory and a home.
// Commands run in it.
type Machine struct {
	T   testing.TB
	Dir string
	Env []string
	// UID is the user that commands run as, or 0 for the test's own.
	UID int
	// FirstMinor is N in dev/nvidiaN of the first card, unless that is given a minor.
	FirstMinor int
}

// New makes a machine from a file in testdata/machines, or from such a text.
func New(t testing.TB, description string) *Machine {
	t.Helper()
	dir, err := newDir("gpurun-")
	Must(t, err)
	m := &Machine{T: t, Dir: dir, FirstMinor: newMinors(), Env: []string{
		"PATH=" + Bin + ":/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "LANG=C.UTF-8", "TERM=xterm",
		"GPUSIM=" + dir, "LD_LIBRARY_PATH=" + dir, "GPURUN_STATE_DIR=" + dir + "/state", "HOME=" + dir + "/home",
		// The real machine's rules and accounts stay out of it.
		"GPURUN_POLICY=" + os.DevNull, "GPURUN_USAGE_DIR=" + dir + "/usage",
		"DOCKER_HOST=unix://" + dir + "/engine.sock", // and so does its engine
		"GORACE=atexit_sleep_ms=0 log_path=" + dir + "/race",
	}}
	Must(t, os.Mkdir(m.Path("dev"), 0o777))
	Must(t, os.Chmod(m.Path("dev"), 0o777))
	Must(t, os.Chmod(dir, 0o777))
	m.UseLibrary("")
	m.Set(description)

	// Every simjob that holds waits on this lock, so none outlives its test.
	m.Write("leash", "")
	leash, err := os.Open(m.Path("leash"))
	Must(t, err)
	Must(t, unix.Flock(int(leash.Fd()), unix.LOCK_EX))
	t.Cleanup(func() {
		_ = unix.Flock(int(leash.Fd()), unix.LOCK_UN)
		_ = leash.Close()
		races, _ := filepath.Glob(m.Path("race.*"))
		for _, race := range races {
			t.Errorf("data race in gpurun:\n%s", m.Read(filepath.Base(race)))
		}
		_ = os.RemoveAll(dir)
	})
	return m
}

// newDir is os.MkdirTemp with a name that spells no number and no word: paths show in
// prompts and messages, where tests look for those.
func newDir(prefix string) (string, error) {
	const letters = "jqzJQZ"
	dir := filepath.Join(os.TempDir(), prefix)
	for range 10 {
		dir += string(letters[rand.IntN(len(letters))])
	}
	return dir, os.Mkdir(dir, 0o700)
}

var machines atomic.Int32

// newMinors gives each machine device numbers of its own. gpurun would otherwise
// take another test's process, with its own dev/nvidia0 open, for a suspect.
func newMinors() (first int) {
	const maxCards, maxMachines, maxPrograms = 64, 1000, 32768
	return (os.Getpid()%maxPrograms*maxMachines + int(machines.Add(1))%maxMachines) * maxCards
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// With returns the machine with more environment. Later entries win.
func (m *Machine) With(env ...string) *Machine {
	other := *m
	other.Env = slices.Concat(m.Env, env)
	return &other
}

func (m *Machine) withPath(dir string) *Machine {
	other := m.With()
	other.Env[0] = strings.Replace(m.Env[0], "=", "="+dir+":", 1)
	return other
}

var users atomic.Int32

// AsNewUser returns the machine as a throw-away user with umask 077 sees it.
// Nothing else runs under that ID.
func (m *Machine) AsNewUser() *Machine {
	m.T.Helper()
	if os.Geteuid() != 0 {
		m.T.Skip("it takes root to become a throw-away user")
	}
	uid := 1_000_000_000 + os.Getpid()%1_000_000*1000 + int(users.Add(1))
	other := m.With(fmt.Sprintf("HOME=%s/home%d", m.Dir, uid))
	other.UID = uid
	return other
}

// Set replaces the machine's description, at once for all who read it.
func (m *Machine) Set(description string) {
	m.T.Helper()
	m.Write("machine", fmt.Sprintf("first-minor %d\n%s\n", m.FirstMinor, Description(description)))
}

// Description returns the text of a file in testdata/machines, or else its argument.
func Description(name string) string {
	if text, err := os.ReadFile(filepath.Join(Root, "testdata", "machines", name)); err == nil {
		return string(text)
	}
	return name
}

// UseLibrary picks a variant of the driver: "", "old", "wide", "foreign" or "none".
func (m *Machine) UseLibrary(variant string) {
	const name = "libnvidia-ml.so.1"
	_ = os.Remove(m.Path(name))
	Must(m.T, os.Symlink(filepath.Join(Bin, variant, name), m.Path(name)))
}

// Path returns the path of a file in the machine's directory.
func (m *Machine) Path(name string) string { return filepath.Join(m.Dir, name) }

// Write makes a file appear whole. Anyone may read, write and run it.
func (m *Machine) Write(name, content string) {
	m.T.Helper()
	Must(m.T, writeProgram(m.Path(name), content))
}

func writeProgram(path, content string) error {
	// A fork that inherited the open file would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	draft := path + ".new"
	return errors.Join(os.WriteFile(draft, []byte(content), 0o777), os.Chmod(draft, 0o777), os.Rename(draft, path))
}

// Read returns a file's content, or "" if there is none.
func (m *Machine) Read(name string) string {
	content, _ := os.ReadFile(m.Path(name))
	return string(content)
}

// Exists reports whether there is such a file.
func (m *Machine) Exists(name string) bool {
	_, err := os.Lstat(m.Path(name))
	return err == nil
}

// Eventually reports whether a condition comes true in time.
func Eventually(patience time.Duration, condition func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !condition(); pause = min(pause*3/2, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Await waits for a condition.
func (m *Machine) Await(what string, condition func() bool) {
	m.T.Helper()
	if !Eventually(Patience, condition) {
		m.T.Fatalf("gave up waiting for %s", what)
	}
}

// Ready waits until n processes have done simjob's `ready name`, and returns
// their PIDs.
func (m *Machine) Ready(name string, n int) (pids []int) {
	m.T.Helper()
	m.Await(fmt.Sprintf("%d in %s", n, name), func() bool { return strings.Count(m.Read(name), "\n") >= n })
	for word := range strings.FieldsSeq(m.Read(name)) {
		pid, err := strconv.Atoi(word)
		Must(m.T, err)
		pids = append(pids, pid)
	}
	return pids
}

// PID is Ready for one process.
func (m *Machine) PID(name string) int {
	m.T.Helper()
	return m.Ready(name, 1)[0]
}

// AwaitSample waits until the gpurun of each job that holds memory has seen its card as it is
// now. The first reading may have begun earlier, and the third shows that the second is dealt with.
func (m *Machine) AwaitSample() {
	m.T.Helper()
	m.Write("readings", "")
	m.Await("a sample", func() bool {
		counts := map[string]int{}
		for reader := range strings.Lines(m.Read("readings")) {
			counts[reader]++
		}
		return len(counts) > 0 && slices.Min(slices.Collect(maps.Values(counts))) >= 3
	})
}

// Lives reports whether any process remains that did simjob's `mark name`, or
// that descends from one. The kernel keeps count, whatever their PIDs.
func (m *Machine) Lives(mark string) bool {
	f, err := os.Open(m.Path(mark))
	if err != nil {
		return false
	}
	defer f.Close()
	defer func() { _ = unix.Flock(int(f.Fd()), unix.LOCK_UN) }()
	return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil
}

// Records lists the state directory's entries of some kinds, such as "claim".
func (m *Machine) Records(kinds ...string) (names []string) {
	entries, _ := os.ReadDir(m.Path("state"))
	for _, e := range entries {
		if kind, _, _ := strings.Cut(e.Name(), "."); slices.Contains(kinds, kind) {
			names = append(names, e.Name())
		}
	}
	return names
}

// Need skips the test unless these programs are installed.
func (m *Machine) Need(programs ...string) {
	m.T.Helper()
	for _, program := range programs {
		if m.Run("sh -c 'command -v "+program+"'").Code != 0 {
			m.T.Skipf("%s is not installed", program)
		}
	}
}

// WithPython returns the machine with a python in PATH that has these modules:
// that of GPURUN_TEST_PYTHON, or else python3. Otherwise it skips the test.
func (m *Machine) WithPython(modules ...string) *Machine {
	m.T.Helper()
	find := "import sys, importlib.util as u; assert all(u.find_spec(m) for m in sys.argv[1:]); print(sys.executable)"
	out, err := exec.Command(cmp.Or(os.Getenv("GPURUN_TEST_PYTHON"), "python3"), append([]string{"-c", find}, modules...)...).Output()
	if err != nil {
		m.T.Skipf("no Python with %v; set GPURUN_TEST_PYTHON to one", modules)
	}
	return m.withPath(filepath.Dir(strings.TrimSpace(string(out)))).With("PYTHON_BASIC_REPL=1")
}

// Decode parses JSON.
func Decode[T any](t testing.TB, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return v
}
