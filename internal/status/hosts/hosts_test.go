package hosts

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

func TestParse(t *testing.T) {
	t.Setenv(Variable, "lab1 lab2,\nlab3")
	got, err := Parse("me@lab-3.example.org, all,lab1,ssh://a@b.org@c:2222,::1,")
	if want := strings.Fields("me@lab-3.example.org lab1 lab2 lab3 ssh://a@b.org@c:2222 ::1"); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	many := ""
	for i := range maxHosts + 1 {
		many += fmt.Sprint(" lab", i)
	}
	for _, list := range []string{",", "-v", "me@-v", "ssh://-v", "a;b", "$(a)", "`a`@b", "a'b", "a|b", "ssh://%60a%60@b", "a\x1b", "a/b", strings.Repeat("a", 256), many} {
		if got, err := Parse(list); err == nil {
			t.Errorf("%q gives %q", list, got)
		}
	}
}

func TestWhatIsNoStatusIsRefused(t *testing.T) {
	const start = `{"schema":1,"gpus":`
	for _, output := range []string{
		"", "hello", "null", "[]", "{}", start + "[", start + "null}", start + `[{"total_bytes":"much"}]}`, `{"schema":2,"gpus":[]}`,
		start + `[],"x":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + "}",
		start + "[" + strings.Repeat("{},", maxItems) + "{}]}",
	} {
		if _, err := parseAnswer("lab", []byte(output)); err == nil {
			t.Errorf("%.60q is taken for a status", output)
		}
	}
}

func TestJSONKeepsUnknownFieldsAndIsSafe(t *testing.T) {
	answer, err := parseAnswer("lab", []byte("{noise\n{\"gpus\":[],\"schema\":1,\"later\":\"\u009b\"}\nlogout"))
	want := `{"schema":1,"hosts":[{"host":"lab","status":{"gpus":[],"schema":1,"later":"\u009b"},"error":null}]}` + "\n"
	if got := string(View{answer}.JSON(false)); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAShortScreenKeepsEachHostAndItsFreestCard(t *testing.T) {
	s := status.Status{Schema: 1, StateUnreadable: true}
	for i := range int64(8) {
		free := i % 6 << 30
		s.GPUs = append(s.GPUs, status.GPU{Label: fmt.Sprint(i), Total: new(int64(8 << 30)), Used: new(8<<30 - free), Available: &free})
	}
	answer, err := parseAnswer("lab", ui.JSON(s, true))
	if err != nil {
		t.Fatal(err)
	}
	const host = "lab: the jobs and the queue are not known\n  5   3.0/8.0 GiB     5 GiB    -\n  and 7 more GPUs left out\n"
	want := "  GPU  USED/TOTAL AVAILABLE BUSY USERS\n" + host + host
	if got := (View{answer, answer}).Draw(ui.Screen{Width: 80, Height: 8}, time.Now()); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestAnyAnswerIsDrawnAsSafeTextWithinTheScreen(t *testing.T) {
	words, figure := rapid.String(), rapid.Ptr(rapid.Int64(), true)
	anyGPU := rapid.Custom(func(t *rapid.T) status.GPU {
		return status.GPU{
			Label: words.Draw(t, "label"), Name: words.Draw(t, "name"), Problem: rapid.OneOf(rapid.Just[*string](nil), rapid.Ptr(words, true)).Draw(t, "problem"),
			Total: figure.Draw(t, "total"), Used: figure.Draw(t, "used"), Available: figure.Draw(t, "available"),
			OnDemand: figure.Draw(t, "on demand"), Utilization: figure.Draw(t, "busy"),
			Processes: []status.Process{{User: rapid.Ptr(words, true).Draw(t, "user"), Used: figure.Draw(t, "held")}},
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		queue := []status.QueuedJob{{Job: status.Job{User: words.Draw(t, "waiter")}}}
		document, _ := json.Marshal(status.Status{Schema: 1, GPUs: rapid.SliceOfN(anyGPU, 1, 4).Draw(t, "gpus"), Queue: queue})
		answer, err := parseAnswer("lab", document)
		if err != nil {
			t.Fatal(err)
		}
		view := View{answer, failed("down", cause(sshFailed, words.Draw(t, "stderr")))}
		screen := ui.Screen{Width: 80, Height: rapid.IntRange(1, 9).Draw(t, "height")}
		lines := strings.Split(view.Draw(screen, time.Now()), "\n")
		if len(lines) > screen.Height+1 || slices.ContainsFunc(lines, func(l string) bool { return text.Safe(l) != l || text.Width(l) > 80 }) {
			t.Fatalf("%q", lines)
		}
	})
}
