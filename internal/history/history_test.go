package history

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/placement"
)

func newStore(t *testing.T) Store {
	t.Helper()
	s := Store{filepath.Join(t.TempDir(), "history")}
	if err := os.Mkdir(s.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	return s
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// This is a run as format version 1 stores it. It must open, and teach, for good.
const (
	releasedName = "20261225T104331.325468-736dd67d-b3e3eda1d54b458a-730e4b55236c6d43.json"
	released     = `{"version":1,"id":"736dd67d","started":"2026-12-25T10:43:31.306Z","host":"gpu1","directory":"/data","command":["./train","--lr","3"],` +
		`"gpus":[{"index":7,"label":"7","uuid":"GPU-a","name":"Card","reserved_bytes":0,"peak_bytes":5368709120}],"duration_seconds":723.5,"exit_code":0,"memory":"freed"}`
)

func TestAStoredRunOpensAndTeaches(t *testing.T) {
	s := newStore(t)
	write(t, s.Dir, releasedName, released)
	run, err := s.Look("736dd67d")
	if err != nil || *run.Seconds != 723.5 || *run.Memory != "freed" || run.State() != job.Succeeded {
		t.Fatalf("%+v, %v", run, err)
	}
	for args, exact := range map[string]bool{"./train --lr 3": true, "/data/train": false} {
		key := keyOfLine("/data", args)
		if lesson, ok := s.learn(key, func(Run) bool { return true }); !ok || lesson != (Lesson{5 << 30, 5632 << 20, exact}) {
			t.Errorf("%s: %+v", args, lesson)
		}
		if _, ok := s.learn(key, func(Run) bool { return false }); ok != exact {
			t.Errorf("%s: from another batch, %t", args, ok)
		}
	}
}

func TestWhichCommandsRunTheSameScript(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.py", "b.py", "config.yaml"} {
		write(t, dir, name, "")
	}
	for pair, same := range map[[2]string]bool{
		{"python a.py", "python3.12 -u ./a.py --lr 3"}:                                   true,
		{"python a.py", "accelerate launch --config_file config.yaml a.py"}:              true,
		{"python -m x 1", "python -m x 2"}:                                               true,
		{"python a.py", "python b.py a.py"}:                                              false,
		{"python -m x", "python -m y"}:                                                   false,
		{"python -c 1", "python -c 2"}:                                                   false,
		{"python -m torch.distributed.run a.py", "python -m torch.distributed.run b.py"}: false,
	} {
		a, b := keyOfLine(dir, pair[0]), keyOfLine(dir, pair[1])
		if (a.Script == b.Script && a.Script != noScript) != same {
			t.Errorf("%q: want %t", pair, same)
		}
	}
}

// fill stores runs that succeeded in the foreground, and have no name.
func fill(t *testing.T, s Store, count int) {
	t.Helper()
	for i := range count {
		id := fmt.Sprintf("%08d", i)
		write(t, s.Dir, "20261226T000000.000000-"+id+"-1-0.json", strings.Replace(released, "736dd67d", id, 1))
	}
}

func TestTheIndexSaysWhatTheFilesSay(t *testing.T) {
	s := newStore(t)
	fill(t, s, maxUnindexed)
	now := time.Now()
	must(t, s.Add(Run{
		ID: "odd", Name: new(` "a, b" é`), Queued: &now, Ended: &now, ExitCode: 3, Log: new("log"), Rebooted: now.Add(-time.Hour),
		Host: "h", Machine: "m", Dir: "/d", RequeueOf: "r", Sweep: "s", key: Key{"a", "b"},
	}))
	described := func() (all []string) {
		c, err := s.Load()
		must(t, err)
		for _, j := range c.Jobs {
			j.Shown = j.Shown.UTC()
			all = append(all, fmt.Sprintf("%+v", *j))
		}
		return all
	}
	fromFiles := described()
	names, _ := s.names(func(fileName) bool { return true })
	if len(s.readIndex()) != len(names) || !slices.Equal(described(), fromFiles) {
		t.Errorf("the index differs: %s", described()[maxUnindexed])
	}
	must(t, os.Remove(filepath.Join(s.Dir, string(names[0]))))
	must(t, os.Truncate(s.indexPath(), 5000))
	if len(described()) != maxUnindexed {
		t.Error("a stale and damaged index changes the jobs")
	}
}

func TestARealEndOverrulesBeingTakenForLost(t *testing.T) {
	s := newStore(t)
	live := Run{ID: "a", Queued: new(time.Now())}
	ended := live
	ended.Ended = new(time.Now())
	must(t, s.Add(live.orLost()))
	must(t, s.Add(ended))
	if c, err := s.Load(); err != nil || len(c.Jobs) != 1 || c.Jobs[0].State != job.Succeeded {
		t.Errorf("%+v, %v", c, err)
	}
	// A new job that has its ID does not inherit its success.
	live.Queued = new(time.Now().Add(time.Second))
	if state := s.settle(live).State(); state != job.Failed {
		t.Error(state)
	}
}

func TestASubmissionIsStoredByteForByte(t *testing.T) {
	s := newStore(t)
	const odd = "é\xff\n"
	sub := job.Submission{ID: "a", Log: odd, Follows: []job.Dependency{{ID: "b", AnyOutcome: true}}}
	sub.Command, sub.Env, sub.Dir, sub.Notify, sub.Size = []string{odd, ""}, []string{odd}, odd, odd, &placement.Size{}
	must(t, s.Save(sub))
	if got, err := s.Submission("a", nil); err != nil || !reflect.DeepEqual(got, sub) || sub.Command[0] != odd {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestTheLargestRunIsReadBack(t *testing.T) {
	s := newStore(t)
	now := time.Now()
	attempt := job.Attempt{GPUs: slices.Repeat([]string{"GPU-00000000-0000-4000-8000-000000000000"}, 16)}
	must(t, s.Add(Run{
		ID: "large", Queued: &now, Ended: &now, ExitCode: 3, Command: []string{strings.Repeat("<", maxCommand)},
		After:    slices.Repeat([]job.Dependency{{ID: "3fa85f64r1000", AnyOutcome: true}}, maxAfter),
		Attempts: slices.Repeat([]job.Attempt{attempt}, maxAttempts),
	}))
	if c, err := s.Load(); err != nil || len(c.Jobs) != 1 || !c.Jobs[0].Failed() {
		t.Errorf("%+v, %v", c, err)
	}
}

func keyOfLine(dir, command string) Key {
	var sub job.Submission
	sub.Command = strings.Fields(command)
	return keyOf(dir, sub)
}
