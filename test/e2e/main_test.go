// Package e2e tests the built binary with real processes and terminals.
package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

const (
	mib int64 = 1 << 20
	gib int64 = 1 << 30
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// machine starts a parallel test.
func machine(t *testing.T, description string) *rig.Machine {
	t.Helper()
	t.Parallel()
	return rig.New(t, description)
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func alive(pid int) bool { return rig.Identify(pid).Alive() }

func stopped(pid int) bool {
	s, err := proc.ReadStat(pid)
	return err == nil && s.Stopped()
}

// resting reports whether there was an instant at which every thread slept. Two
// readings agree, switch counts and all, only if none ran between them.
func resting(pid int) bool {
	read := func() (all string) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
		for _, path := range threads {
			status, _ := os.ReadFile(path)
			_, switches, _ := strings.Cut(string(status), "voluntary_ctxt_switches")
			if !strings.Contains(string(status), "State:\tS") {
				return ""
			}
			all += switches
		}
		return all
	}
	first := read()
	return first != "" && first == read()
}

// asleep is more than not stopped: no stop is on its way either.
func asleep(pid int) bool {
	s, err := proc.ReadStat(pid)
	return err == nil && s.State == 'S'
}

func signal(pid int, s syscall.Signal) { _ = rig.Identify(pid).Signal(s) }

func lines(m *rig.Machine, name string) int { return strings.Count(m.Read(name), "\n") }

// bystander starts a process that is not the job's, though it has the job's name
// and user and holds memory. The test fails if it gets a signal.
func bystander(m *rig.Machine) *rig.Process {
	p := m.Start("simjob count TERM hit count INT hit count HUP hit alloc-on 0 100M ready bystander hold")
	m.PID("bystander")
	m.T.Cleanup(func() {
		if !p.Running() || stopped(p.PID) || m.Read("hit") != "" {
			m.T.Errorf("a bystander was signalled")
		}
	})
	return p
}

// awaitRecorded waits until a job's gpurun has noted these processes.
func awaitRecorded(m *rig.Machine, recorded ...int) {
	m.T.Helper()
	m.Await("the job's processes to be recorded", func() bool {
		var notes string
		for _, name := range m.Records("note") {
			notes += m.Read("state/" + name)
		}
		return !slices.ContainsFunc(recorded, func(pid int) bool { return !strings.Contains(notes, fmt.Sprintf(`"pid":%d,`, pid)) })
	})
}

// abandon kills every gpurun process of a job at once, as soon as it has recorded
// these processes.
func abandon(m *rig.Machine, p *rig.Process, recorded ...int) {
	m.T.Helper()
	awaitRecorded(m, recorded...)
	keeper := p.Child("job-keeper")
	p.Signal(syscall.SIGSTOP)
	m.Await("gpurun to stop", func() bool { return stopped(p.PID) })
	rig.Must(m.T, keeper.Signal(syscall.SIGKILL))
	m.Await("the keeper to die", func() bool { return !keeper.Alive() })
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// TestScripts runs testdata/scripts. Besides testscript's own commands there are
// `machine NAME|FILE`, `library VARIANT` and `status CODE COMMAND...`.
func TestScripts(t *testing.T) {
	t.Parallel()
	type key struct{}
	machineOf := func(ts *testscript.TestScript) *rig.Machine {
		m, _ := ts.Value(key{}).(*rig.Machine)
		return m
	}
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join(rig.Root, "testdata", "scripts"),
		Setup: func(env *testscript.Env) error {
			m := rig.New(t, "idle-4")
			env.Vars, env.Values[key{}] = append(env.Vars, m.Env...), m
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"machine": func(ts *testscript.TestScript, _ bool, args []string) {
				if text, err := os.ReadFile(ts.MkAbs(args[0])); err == nil {
					args[0] = string(text)
				}
				m := machineOf(ts)
				m.Set(strings.Join(args, "\n"))
				for _, mark := range m.Records("mark") { // they were on other cards
					ts.Check(os.Remove(m.Path("state/" + mark)))
				}
			},
			"library": func(ts *testscript.TestScript, _ bool, args []string) { machineOf(ts).UseLibrary(args[0]) },
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
					code = exit.ExitCode()
				}
				if strconv.Itoa(code) != args[0] || strings.Contains(ts.ReadFile("stderr"), "goroutine ") {
					ts.Fatalf("exit status %d, want %s and no stack trace", code, args[0])
				}
			},
		},
	})
}
