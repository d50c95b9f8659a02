package process

import (
	"errors"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

func statLine(name string) []byte {
	return []byte("812 (" + name + ") Z 7 8 9 0 -1 4194560 9 0 0 0 0 0 0 0 20 0 3 0 2216 1 2 3 4 5 6 7 8 0 0 16384 0 0 0 0 17\n")
}

func FuzzStat(f *testing.F) {
	for _, name := range []string{"python", "", "a (b) c", ") R 1 1 1", "\n\xff"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		want := Stat{ID: ID{812, 2216}, Name: name, State: 'Z', Parent: 7, Group: 8, Session: 9, Threads: 3, Ignored: 16384}
		if got, err := parseStat(statLine(name)); got != want || err != nil || got.Dead() {
			t.Fatalf("%+v, %v", got, err)
		}
		line := statLine(name)
		if got, err := parseStat(line[:len(line)-20]); err == nil {
			t.Fatalf("a line that was cut short gives %+v", got)
		}
		if got, err := parseStat([]byte(name)); err == nil && got.PID <= 0 {
			t.Fatalf("%+v", got)
		}
	})
}

func TestSignalNeedsTheVeryProcess(t *testing.T) {
	cmd := exec.Command("sleep", "60")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	s, _ := ReadStat(cmd.Process.Pid)
	// Signal 0 tells whether it would have been sent, and harms nobody if so.
	for _, id := range []ID{{s.PID, s.Start + 1}, {PID: s.PID}, {}, {PID: -1}, {PID: 1<<32 - 1}} {
		if err := id.Signal(0); !errors.Is(err, unix.ESRCH) {
			t.Errorf("%v: %v", id, err)
		}
	}
	if err := s.Signal(unix.SIGKILL); err != nil || cmd.Wait() == nil {
		t.Errorf("the process itself: %v", err)
	}
}
