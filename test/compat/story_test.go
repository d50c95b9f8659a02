package compat

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

var record = flag.Bool("record", false, "write the fixtures again, with the binary that GPURUN_TEST_RELEASED names")

// learnedJob is a command that the history knows. That goes by the words and the
// directory, so it runs in /, which every machine has, and takes its steps from STEPS.
const learnedJob = `sh -c 'exec simjob $STEPS'`

// teachHistory runs learnedJob until gpurun has seen it hold 2 GiB.
func teachHistory(m *rig.Machine, options string) *rig.Process {
	steps := "STEPS=alloc 2G await " + m.Path("seen")
	job := m.With(steps).Start("env -C / gpurun -m 1G " + options + " " + learnedJob).Says("holds 2 GiB")
	m.Write("seen", "")
	return job
}

// A story has some gpurun write each kind of JSON, with every field filled.
type story struct {
	*rig.Machine
	written map[string]string // by the fixture's name
}

func tell(m *rig.Machine) map[string]string {
	s := story{m, map[string]string{}}
	s.finishedJobs()
	s.busyCard()
	s.abandonedJob()
	s.oddCards()
	s.written["history.json"] = s.Run("gpurun history --json").Exits(0).Stdout
	return s.written
}

// asJSON returns the options that make a launch report and log as JSON.
func (s story) asJSON(name string) string { return "--log-format json --report " + s.Path(name) }

func (s story) start(name, args string) *rig.Process {
	return s.Start("gpurun " + s.asJSON(name) + " " + args)
}

func (s story) finish(name string, p *rig.Process, code int) {
	s.T.Helper()
	r := p.Wait()
	if r.Code != code {
		s.T.Fatalf("%s\nended with %d, want %d:\n%s", p.Line, r.Code, code, r.Stderr)
	}
	s.written["report-"+name+".json"] = s.Read(name)
	s.written["log-"+name+".jsonl"] = r.Stderr
}

func (s story) finishedJobs() {
	s.finish("plain", teachHistory(s.Machine, "-v "+s.asJSON("plain")), 0)
	for _, path := range s.glob("home/.local/state/gpurun/history/*.json") {
		s.written["history/"+filepath.Base(path)] = s.Read(path)
		s.written["run.json"] = s.Read(path)
	}
	s.finish("learned", s.Start("env -C / gpurun -m auto "+s.asJSON("learned")+" "+learnedJob), 0)
	s.finish("limit", s.start("limit", "--time-limit 0.2 simjob hold"), 124)

	untidy := s.start("untidy", "-m 1G --grace 1 --keep cache simjob daemon [ name cache ready cache hold ] "+
		"daemon [ name worker alloc 2G hold ] await cache await noted raise TERM").Says("overrun")
	s.Write("noted", "")
	s.finish("untidy", untidy, 128+int(syscall.SIGTERM))
}

func (s story) busyCard() {
	job := s.start("cancelled", "-x -m 4G simjob alloc 5G ready top hold").Says("overrun")
	s.awaitNote(s.PID("top"))
	waiter := s.start("waited", "-w -m 50% simjob").Says("queued")
	s.written["status-busy.json"] = s.Run("gpurun status --json").Exits(0).Stdout
	s.finish("refused", s.start("refused", "-m 1G simjob"), 75)
	job.Signal(syscall.SIGTERM)
	s.finish("cancelled", job, 128+int(syscall.SIGTERM))
	s.finish("waited", waiter, 0)
}

func (s story) abandonedJob() {
	job := s.Start("gpurun simjob daemon [ setsid alloc 1G ready orphan hold ] hold")
	s.awaitNote(s.PID("orphan"))
	// Stopped, gpurun cannot end the job for its dead keeper.
	keeper := job.Child("job-keeper")
	job.Signal(syscall.SIGSTOP)
	s.Await("gpurun to stop", func() bool {
		state, _ := job.ID.Stat()
		return state.Stopped()
	})
	rig.Must(s.T, keeper.Signal(syscall.SIGKILL))
	s.Await("the keeper to die", func() bool { return !keeper.Alive() })
	job.Signal(syscall.SIGKILL)
	job.Wait()
	s.Await("the worker to count as a leftover", func() bool { return s.Status().State(s.PID("orphan")) == "leftover" })
	s.written["status-abandoned.json"] = s.Run("gpurun status --json").Exits(0).Stdout
}

func (s story) oddCards() {
	s.Set("gpu GB10 memory=unified\ngpu Lost fault=lost")
	s.finish("unverified", s.start("unverified", "-m 1M simjob"), 0)
	s.written["status-odd.json"] = s.Run("gpurun status --json").Exits(0).Stdout
}

func (s story) awaitNote(pid int) {
	s.Await("a process to be recorded", func() bool {
		notes := s.Records("note")
		return len(notes) == 1 && strings.Contains(s.Read("state/"+notes[0]), fmt.Sprintf(`"pid":%d,`, pid))
	})
}

// glob returns the names in the machine that match. There must be some.
func (s story) glob(pattern string) (names []string) {
	s.T.Helper()
	paths, _ := filepath.Glob(s.Path(pattern))
	for _, path := range paths {
		names = append(names, strings.TrimPrefix(path, s.Dir+"/"))
	}
	if len(names) == 0 {
		s.T.Fatalf("nothing matches %s", pattern)
	}
	return names
}

func TestRecordFixtures(t *testing.T) {
	if !*record {
		t.Skip("only with -record")
	}
	m := released(machine(t))
	host, err := os.Hostname()
	rig.Must(t, err)
	scrub := strings.NewReplacer(m.Dir, "/tmp/example", `"`+host+`"`, `"server"`, thisBoot(t), recordedBoot)
	written := tell(m)
	rig.Must(t, os.RemoveAll(fixtureDir))
	rig.Must(t, os.MkdirAll(fixtureDir+"/history", 0o755))
	for name, content := range written {
		rig.Must(t, os.WriteFile(filepath.Join(fixtureDir, name), []byte(scrub.Replace(content)), 0o644))
	}
}

// recordedBoot stands in the fixtures for the boot during which they were written.
const recordedBoot = "00000000-0000-4000-8000-000000000000"

func thisBoot(t *testing.T) string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	rig.Must(t, err)
	return strings.TrimSpace(string(boot))
}
