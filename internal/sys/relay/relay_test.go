package relay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func start(t *testing.T, path string) *Relay {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	r, err := Start(file)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func logWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheCallersLinesKeepTheirPlace(t *testing.T) {
	const earlier = "earlier\n"
	path := logWith(t, earlier)
	r := start(t, path)
	var want strings.Builder
	for i := range 200 {
		fmt.Fprintf(r.Pipe, "job %d\n", i)
		r.Sync()
		fmt.Fprintf(r.file, "own %d\n", i)
		fmt.Fprintf(&want, "job %d\nown %[1]d\n", i)
	}
	output := r.Close()
	got, _ := os.ReadFile(path)
	if string(got) != earlier+want.String() {
		t.Errorf("%+v of:\n%s", output, got)
	}
}

func TestTheTailIsOfThePipeAlone(t *testing.T) {
	for _, lines := range []int{0, 3, 30_000} {
		r := start(t, logWith(t, "earlier\n"))
		var own strings.Builder
		for i := range lines {
			fmt.Fprintf(&own, "line %d\n", i)
		}
		fmt.Fprintf(r.Pipe, "%s", own.String())
		r.Sync()
		fmt.Fprintf(r.file, "another job's\n")
		if tail, want := r.Close().Tail, own.String()[max(0, own.Len()-tailSize):]; tail != want {
			t.Errorf("%d lines: the tail has %d bytes, and begins %.30q", lines, len(tail), tail)
		}
	}
}

func TestAKilledRelayIsReplaced(t *testing.T) {
	path := logWith(t, "")
	r := start(t, path)
	r.mu.Lock()
	first := r.current.helper
	r.mu.Unlock()
	first.Signal(syscall.SIGKILL)
	first.Wait(closePatience)
	morePipesWorth := strings.Repeat("x", 1<<20)
	fmt.Fprintf(r.Pipe, "%s", morePipesWorth)
	if output := r.Close(); output != (Output{Tail: morePipesWorth[:tailSize]}) || size(r.file) != int64(len(morePipesWorth)) {
		t.Errorf("%+v, and a file of %d bytes", output, size(r.file))
	}
}

func TestWhatTheFileRefusesIsCounted(t *testing.T) {
	path := logWith(t, "")
	readOnly, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer readOnly.Close()
	r, err := Start(readOnly)
	if err != nil {
		t.Fatal(err)
	}
	written, _ := r.Pipe.Write(make([]byte, 1<<20))
	if output := r.Close(); written != 1<<20 || output.Lost != 1<<20 || !errors.Is(output.Cause, syscall.EBADF) {
		t.Errorf("wrote %d: %+v", written, output)
	}
}
