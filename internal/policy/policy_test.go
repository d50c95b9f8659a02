package policy

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/gpurun/gpurun/placement"
)

const day = 24 * time.Hour

func person(name string, groups ...string) user { return user{names: []string{name}, groups: groups} }

func mustParse(t *testing.T, content string) Policy {
	t.Helper()
	p := parse("p.toml", []byte(content))
	if len(p.Warnings) > 0 {
		t.Fatalf("warnings: %q", p.Warnings)
	}
	return p
}

// example is the file that the packages ship, with its commented-out rules put in.
func example(t *testing.T) string {
	t.Helper()
	content, err := os.ReadFile("../../docs/policy.example.toml")
	if err != nil {
		t.Fatal(err)
	}
	mustParse(t, string(content))
	return regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(string(content), "$1")
}

func TestTheShippedExample(t *testing.T) {
	p := mustParse(t, example(t))
	r := p.rulesOf(person("ana", "staff"))
	if r.MaxGPUs.Value != 8 || r.MaxTimeLimit.Set || r.IdleTimeout.Value != 2*time.Hour || p.UsageDir != "/var/lib/gpurun" || len(p.cards) != 3 {
		t.Errorf("read as %+v", p)
	}
	if got, want := r.MaxGPUs.Rule.String(), "max_gpus = 8 under [users.ana] in p.toml"; got != want {
		t.Errorf("the rule is %q, want %q", got, want)
	}
}

func TestWindowsFilesReadTheSame(t *testing.T) {
	crlf := strings.ReplaceAll(example(t), "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf)
	want := mustParse(t, example(t))
	for name, content := range map[string]string{"CRLF": crlf, "BOM": "\ufeff" + crlf, "UTF-16LE": little, "UTF-16BE": big, "ANSI": "# Jos\xe9\r\n" + crlf} {
		if got := parse("p.toml", []byte(content)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: read as %+v", name, got)
		}
	}
}

func TestUserOverGroupsOverEveryone(t *testing.T) {
	p := mustParse(t, `max_gpus = 2
		groups.a.max_gpus = 1
		groups.b.max_gpus = 6
		groups.c.max_gpus = "unlimited"
		groups.d.idle_timeout = "1h"
		users.ana.max_gpus = 0`)
	const none = -1
	for _, c := range []struct {
		user user
		want int
	}{
		{person("ben"), 2}, {person("ben", "a"), 1}, {person("ben", "a", "b"), 6}, {person("ben", "a", "d"), 1},
		{person("ben", "d"), 2}, {person("ben", "b", "c"), none}, {person("ana", "c"), 0},
	} {
		got := p.rulesOf(c.user).MaxGPUs
		if got.Set != (c.want != none) || got.Value != max(0, c.want) {
			t.Errorf("%v: %+v, want %d", c.user, got, c.want)
		}
	}
	if got := (Policy{}).For(0).YieldGrace.Value; got != 2*time.Minute {
		t.Errorf("yield_grace is %v by default", got)
	}
}

func TestTimeLimit(t *testing.T) {
	const both = "default_time_limit = '2d'\nmax_time_limit = '7d'"
	for _, c := range []struct {
		file        string
		asked, want time.Duration
		rule        string
	}{
		{"", 0, 0, ""},
		{both, 0, 2 * day, `default_time_limit = "2d"`},
		{both, 7 * day, 7 * day, ""},
		{"max_time_limit = '7d'", 0, 7 * day, `max_time_limit = "7d"`},
		{both + "\nusers.ana.max_time_limit = '1d'", 0, day, `max_time_limit = "1d" under [users.ana]`},
	} {
		got, err := mustParse(t, c.file).rulesOf(person("ana")).TimeLimit(c.asked)
		if err != nil || got.Value != c.want || got.Rule.Text != c.rule {
			t.Errorf("%q, asking %v: %+v, %v", c.file, c.asked, got, err)
		}
	}
	_, err := mustParse(t, both).rulesOf(person("ana")).TimeLimit(8 * day)
	if err == nil || !strings.Contains(err.Error(), `max_time_limit = "7d" in p.toml`) {
		t.Errorf("asking for too long gave %v", err)
	}
}

func TestBars(t *testing.T) {
	p := mustParse(t, `gpus = [
		{devices = 0, max_time_limit = "30m"},
		{devices = "2-3", users = ["ana"], until = 2027-01-30},
		{devices = [3, 9], groups = ["vision"]},
	]`)
	all := []placement.GPU{{Index: 0, UUID: "GPU-a"}, {Index: 1, UUID: "GPU-b"}, {Index: 2, UUID: "GPU-c"}, {Index: 3, UUID: "GPU-d"}}
	lapse := time.Date(2027, 1, 31, 0, 0, 0, 0, serverZone())
	before := lapse.Add(-time.Second)
	for _, c := range []struct {
		user  user
		limit time.Duration
		now   time.Time
		want  string
	}{
		{person("ben"), 0, before, "GPU 1"},
		{person("ben"), 30 * time.Minute, before, "GPUs 0,1"},
		{person("ben"), 31 * time.Minute, lapse, "GPUs 1,2"},
		{person("ben", "vision"), 0, before, "GPUs 1,3"},
		{person("ana"), 0, before, "GPUs 1,2,3"},
		{person("ana"), 0, lapse, "GPUs 1,2"},
	} {
		bars := p.rulesOf(c.user).Bars(all, c.limit, c.now)
		allowed := slices.DeleteFunc(slices.Clone(all), func(g placement.GPU) bool {
			return slices.ContainsFunc(bars, func(x Restriction) bool { return x.GPU.UUID == g.UUID })
		})
		if got := placement.Describe(allowed...); got != c.want {
			t.Errorf("%v with limit %v at %v: %s, want %s", c.user, c.limit, c.now, got, c.want)
		}
	}
	barred := p.rulesOf(person("ben")).Bars(all, time.Minute, before)
	if !barred[0].Until.Equal(lapse) || !strings.HasPrefix(barred[0].Text, "set aside for ana until 2027-01-30") || !barred[2].Until.IsZero() {
		t.Errorf("barred by %+v", barred)
	}
	if got := p.DeviceWarnings(all, before); len(got) != 1 || !strings.Contains(got[0], "no GPU 9") {
		t.Errorf("warnings: %q", got)
	}
}

func TestAMistakeCostsOnlyItsKey(t *testing.T) {
	for mistake, want := range map[string]string{
		"max_gpu = 4":                    "unknown key max_gpu is left out; did you mean max_gpus?",
		"max_gpus = 'four'":              "max_gpus is left out: write a whole number",
		"max_gpus = -1":                  "max_gpus is left out",
		"max_gpus = 1.5":                 "max_gpus is left out",
		"max_time_limit = 30":            "with its unit",
		"max_time_limit = 'soon'":        `"soon" is not valid`,
		"max_time_limit = '0'":           "more than zero",
		"usage_dir = 'here'":             "a path from the root",
		"users = ['ana']":                "users is left out: write [users.NAME]",
		"[users]\nmax_gpus = 1":          "users.max_gpus is left out",
		"[user.ana]\nmax_gpus = 1":       "did you mean users?",
		"[users.ana]\nMax-GPUs = 1":      "Max-GPUs under [users.ana] is left out; did you mean max_gpus?",
		"[users.ana]\nusage_dir = '/x'":  "before the first [table]",
		"[users.ana.lee]\nmax_gpus = 1":  `[users."ana.lee"]`,
		"[gpus]\ndevices = '0'":          "two brackets",
		"[[gpus]]\nusers = ['ana']":      "[[gpus]] number 1 is left out: it needs devices",
		"[[gpus]]\ndevices = '0'":        "it needs users",
		`"\u001b[2J" = 1`:                `x1b[2J`,
		"[[gpus]]\nuntil = 18:00:00":     "until under [[gpus]] number 1 is left out",
		"[[gpus]]\nfrom = 'soon'":        "from under [[gpus]] number 1 is left out: write a date",
		"[[gpus]]\nreason = 3":           "a few words in quotes",
		"overrun = 'kill'":               `overrun is left out: write "end"`,
		"overrun = true":                 `overrun is left out: write "end"`,
		"[[gpus]]\nuntli = 2027-01-30":   "did you mean until?",
		"[[gpus]]\nusers = [{a = true}]": "a list of names",
	} {
		p := parse("p.toml", []byte("idle_timeout = '2h'\n"+mistake))
		if len(p.Warnings) == 0 || !strings.HasPrefix(p.Warnings[0], "p.toml: ") || !strings.Contains(p.Warnings[0], want) {
			t.Errorf("%q: warnings are %q, want %q", mistake, p.Warnings, want)
		}
		if got := p.rulesOf(person("ana")).Written(); len(got) != 1 || got[0].Text != `idle_timeout = "2h"` {
			t.Errorf("%q: the rules are %v", mistake, got)
		}
	}
}

func TestFilesThatAreLeftOutWhole(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "syntax"), "max_gpus = 1\nidle_timeout = 2h\n")
	write(t, filepath.Join(dir, "large"), "max_gpus = 1\n"+strings.Repeat("#\n", maxBytes))
	if err := syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"syntax": "line 2", "large": "256 KiB", "fifo": "not a regular file", ".": "not a regular file", "absent": "no such file"} {
		p, _ := load(t.Context(), filepath.Join(dir, name))
		if len(p.Warnings) != 1 || !strings.Contains(p.Warnings[0], want) || p.For(0).MaxGPUs.Set {
			t.Errorf("%s: read as %+v", name, p)
		}
	}
}

func TestNamesAreTheSystems(t *testing.T) {
	path := useFile(t, "groups.root.max_gpus = 3\nusers.root.idle_timeout = '1h'\nusers.no-such-user = {}\ngroups.no-such-group = {}")
	p := Load(t.Context())
	if r := p.For(0); r.MaxGPUs.Value != 3 || r.IdleTimeout.Value != time.Hour {
		t.Errorf("root has %+v", r.Limits)
	}
	if got := p.For(54321).Written(); len(got) > 0 {
		t.Errorf("a stranger has %v", got)
	}
	want := []string{path + `: there is no user "no-such-user" on this machine`, path + `: there is no group "no-such-group" on this machine`}
	if !slices.Equal(p.Warnings, want) {
		t.Errorf("warnings: %q", p.Warnings)
	}
}

func TestNoRulesInASlurmJob(t *testing.T) {
	useFile(t, "max_gpus = 1")
	t.Setenv("SLURM_JOB_ID", "7")
	if p := Load(t.Context()); !reflect.DeepEqual(p, Policy{}) {
		t.Errorf("read as %+v", p)
	}
}

func TestWatcherTakesUpAChange(t *testing.T) {
	path := useFile(t, "max_gpus = 1")
	w := Watch(t.Context())
	if w.Refresh(t.Context()) {
		t.Error("an untouched file has changed")
	}
	write(t, path, "max_gpus = 12")
	if !w.Refresh(t.Context()) || w.Policy.For(0).MaxGPUs.Value != 12 {
		t.Errorf("after a change: %+v", w.Policy)
	}
	os.Remove(path)
	if !w.Refresh(t.Context()) || w.Policy.For(0).MaxGPUs.Set {
		t.Errorf("after its removal: %+v", w.Policy)
	}
}

func TestWatcherKeepsItsRulesWhileTheFileIsBroken(t *testing.T) {
	path := useFile(t, "max_gpus = 1")
	w := Watch(t.Context())
	for _, broken := range []string{"max_gpus = = 2", strings.Repeat("#", maxBytes+1)} {
		write(t, path, broken)
		w.Refresh(t.Context())
		p := w.Policy
		if p.For(0).MaxGPUs.Value != 1 || p.fault == "" || len(p.Warnings) != 1 || !strings.Contains(p.Warnings[0], "keeping the last rules") {
			t.Errorf("read as %+v", p)
		}
	}
	w.readAt = time.Time{}
	if w.Refresh(t.Context()) {
		t.Error("the same fault is a change")
	}
	write(t, path, "max_gpus = 3")
	if !w.Refresh(t.Context()) || w.Policy.For(0).MaxGPUs.Value != 3 || w.Policy.fault != "" || len(w.Policy.Warnings) > 0 {
		t.Errorf("once mended: %+v", w.Policy)
	}
}

func TestWhatHidesAFileIsNamed(t *testing.T) {
	outer, err := os.MkdirTemp("/tmp", "policy")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(outer)
	inner, link := filepath.Join(outer, "my rules"), filepath.Join(outer, "link")
	file := filepath.Join(inner, "policy.toml")
	if err := errors.Join(os.Mkdir(inner, 0o700), os.WriteFile(file, nil, 0o600), os.Symlink(file, link)); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		want, mend string
		mode       os.FileMode
	}{
		{"chmod a+x " + outer + ")", outer, 0o755},
		{"chmod a+x '" + inner + "')", inner, 0o711},
		{"mode 0600 (mend it with: sudo chmod a+r " + link + ")", file, 0o640},
		{"mode 0640", file, 0o644},
	} {
		if p := read(link); !p.Broken() || !strings.Contains(p.Hidden, step.want) {
			t.Errorf("got %q, want %q", p.Hidden, step.want)
		}
		if err := os.Chmod(step.mend, step.mode); err != nil {
			t.Fatal(err)
		}
	}
	if p := read(link); p.Broken() {
		t.Errorf("once mended: %+v", p)
	}
}

func TestOverrunGoesByUserLikeALimit(t *testing.T) {
	p := mustParse(t, "overrun = 'end'\ngroups.staff.overrun = 'note'\ngroups.guests.overrun = 'end'\nusers.ana.overrun = 'end'")
	for _, c := range []struct {
		user user
		want bool
	}{{person("ben"), true}, {person("ben", "guests", "staff"), false}, {person("ana", "staff"), true}} {
		if got := p.rulesOf(c.user).Overrun; got.Set != c.want {
			t.Errorf("%v: %+v", c.user, got)
		}
	}
	if got := p.rulesOf(person("ben")).Written(); len(got) != 1 || got[0].Text != `overrun = "end"` {
		t.Errorf("the rules are %v", got)
	}
	if (Policy{}).For(0).Overrun.Set {
		t.Error("it is set by default")
	}
}

func useFile(t *testing.T, content string) (path string) {
	path = filepath.Join(t.TempDir(), "policy.toml")
	write(t, path, content)
	t.Setenv(Variable, path)
	t.Setenv("SLURM_JOB_ID", "")
	return path
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}
