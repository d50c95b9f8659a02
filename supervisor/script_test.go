package supervisor

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// playScript looks at a script every 20 ms. A step is "NAME&", or a command and its
// milliseconds, such as "sleep:500". "stall" is the shell, waiting for a core, and
// "unseen" falls between two looks.
func playScript(steps string) (last string) {
	var s script
	var left []proc.Stat
	now := time.Hour
	for step := range strings.FieldsSeq(steps) {
		if name, inBackground := strings.CutSuffix(step, "&"); inBackground {
			left = append(left, proc.Stat{Name: name, ID: proc.ID{Start: uint64(now / procfs.Tick)}})
			continue
		}
		name, length, _ := strings.Cut(step, ":")
		milliseconds, _ := strconv.Atoi(length)
		doing, known := map[string]occupation{"sleep": pausing, "stall": between, "unseen": between}[name]
		if !known {
			doing = waiting
		}
		began := now
		for ; now < began+time.Duration(milliseconds)*time.Millisecond; now += 20 * time.Millisecond {
			s.saw(doing, began, now)
		}
	}
	for _, p := range s.startedLast(left) {
		last += p.Name
	}
	return last
}

func TestWhichCommandsAScriptEndedWith(t *testing.T) {
	for steps, want := range map[string]string{
		"a&":                                    "a",
		"prepare:5000 a& b&":                    "ab",
		"prepare:5000 a& date:40":               "a",
		"a& stall:3000":                         "a",
		"a& sleep:500 b&":                       "ab",
		"a& sleep:500 mkdir:40 b& sleep:500":    "ab",
		"a& unseen:500 b& sleep:500":            "ab",
		"a& sleep:500 b& sleep:500 sleep:500":   "",
		"a& evaluate:200":                       "",
		"a& evaluate:200 b&":                    "b",
		"a& b& sleep:500":                       "",
		"sleep:500 a& sleep:500":                "",
		"a& sleep:500 sleep:500 curl:20":        "",
		"a& sleep:500 b& sleep:500 measure:200": "",
		"a& curl:60 curl:60 stall:20 curl:60":   "",
	} {
		if got := playScript(steps); got != want {
			t.Errorf("%s: got %q, want %q", steps, got, want)
		}
	}
}
