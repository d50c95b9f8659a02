package history

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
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
	runs, damaged, err := s.Last(0)
	if err != nil || damaged != 0 || len(runs) != 1 || *runs[0].Seconds != 723.5 || *runs[0].Memory != "freed" {
		t.Fatalf("%+v, %d, %v", runs, damaged, err)
	}
	for args, exact := range map[string]bool{"./train --lr 3": true, "/data/train": false} {
		if lesson, ok := s.Learn(KeyOf("/data", strings.Fields(args))); !ok || lesson != (Lesson{5 << 30, 5632 << 20, exact}) {
			t.Errorf("%s: %+v", args, lesson)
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
		a, b := KeyOf(dir, strings.Fields(pair[0])), KeyOf(dir, strings.Fields(pair[1]))
		if (a.Script == b.Script && a.Script != noScript) != same {
			t.Errorf("%q: want %t", pair, same)
		}
	}
}

func TestTheStoreIsBounded(t *testing.T) {
	s := newStore(t)
	for i := range MaxRuns + 5 {
		write(t, s.Dir, fmt.Sprintf("2020%05d.json", i), released)
	}
	write(t, s.Dir, "crashed.draft", released[:50])
	write(t, s.Dir, "writing.draft", released[:50])
	_ = os.Chtimes(filepath.Join(s.Dir, "crashed.draft"), time.Time{}, time.Now().Add(-2*time.Hour))
	if err := s.Add(Run{Command: []string{"job", strings.Repeat("x", 1<<20)}}, Key{}); err != nil {
		t.Fatal(err)
	}
	if err := s.Prune(); err != nil {
		t.Fatal(err)
	}
	names, _ := list(s.Dir)
	slices.Sort(names)
	last, _, _ := s.Last(1)
	if len(names) != MaxRuns+1 || names[0] != "202000006.json" || names[MaxRuns] != "writing.draft" || len(last[0].Command[1]) > maxCommand {
		t.Errorf("%d files, from %s to %s", len(names), names[0], names[len(names)-1])
	}
}
