package supervisor

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/service"
)

func set(signals ...unix.Signal) (s proc.SignalSet) {
	for _, signal := range signals {
		s |= 1 << (signal - 1)
	}
	return s
}

var traits = map[string]func(*member){
	"gpu":     func(m *member) { m.holdsGPU = true },
	"handler": func(m *member) { m.signals.Caught |= set(unix.SIGTERM) },
	"ignores": func(m *member) { m.signals.Ignored |= set(unix.SIGTERM) },
	"blocks":  func(m *member) { m.signals.Blocked |= set(unix.SIGTERM) },
	"pending": func(m *member) { m.signals.Pending |= set(unix.SIGTERM) },
	"sigwait": func(m *member) { m.inSigwait = true },
	"init":    func(m *member) { m.signals.Init = true },
	"script":  func(m *member) { m.shell = scriptShell },
	"prompt":  func(m *member) { m.shell = interactiveShell },
	"&":       func(m *member) { m.signals.Ignored |= set(unix.SIGINT, unix.SIGQUIT) },
	"keys":    func(m *member) { m.signals.Caught |= set(unix.SIGINT, unix.SIGQUIT) },
	"exit":    func(m *member) { m.signals.Caught |= set(unix.SIGABRT, unix.SIGVTALRM) },
	"master":  func(m *member) { m.files = append(m.files, proc.Descriptor{Number: 3, Target: "/dev/ptmx"}) },
	"pty":     func(m *member) { m.Session, m.files = m.PID, append(m.files, proc.Descriptor{Target: "/dev/pts/1"}) },
	"monitor": func(m *member) { m.service = service.Monitor },
	"attends": func(m *member) { m.service = service.Attendant },
	"tini":    func(m *member) { m.service, m.signals.Init, m.inSigwait = service.Init, true, true },
	"busy":    func(m *member) { m.State = 'R' },
	"null":    func(m *member) { m.files = append(m.files, proc.Descriptor{Target: "/dev/null"}) },
}

// A scene plays snapshots to a shutdown, a second apart.
type scene struct {
	shutdown
	pids map[string]int
	now  time.Time
}

func (s *scene) pid(name string) int {
	if s.pids[name] == 0 {
		s.pids[name] = len(s.pids) + 1
	}
	return s.pids[name]
}

// parse reads "top script, top/train gpu 1>p, top/tee 0<p": each process is
// parent/name and its traits. N>p writes the pipe p at descriptor N.
func (s *scene) parse(tree string) snapshot {
	var members []*member
	for text := range strings.SplitSeq(tree, ",") {
		words := strings.Fields(text)
		m := &member{Stat: proc.Stat{Name: words[0], State: 'S', Group: 1}}
		if parent, name, ok := strings.Cut(words[0], "/"); ok {
			m.Parent, m.Name = s.pid(parent), name
		}
		m.PID = s.pid(m.Name)
		for _, word := range words[1:] {
			if apply := traits[word]; apply != nil {
				apply(m)
				continue
			}
			m.files = append(m.files, proc.Descriptor{Number: int(word[0] - '0'), Output: word[1] == '>', Target: "pipe:" + word[2:]})
		}
		members = append(members, m)
	}
	return newSnapshot(members)
}

// play makes one round. A tree that begins with "!" is at the last call.
func (s *scene) play(tree string) string {
	tree, lastCall := strings.CutPrefix(tree, "!")
	job := s.parse(tree)
	s.now = s.now.Add(time.Second)
	at := stage{now: s.now, orphansDue: true, lastCall: lastCall, linger: moment, group: 1}
	if job.roots[0].Name == "top" {
		at.top, at.orphansDue = s.pid("top"), false
	}
	var sent []string
	for _, d := range s.plan(job, at) {
		sent = append(sent, strings.TrimSuffix(d.to.Name+":"+unix.SignalName(d.signal), ":SIGTERM"))
	}
	return strings.Join(sent, " ")
}

func newScene() *scene { return &scene{pids: map[string]int{}, now: time.Unix(0, 0)} }

func TestWhoIsSignalled(t *testing.T) {
	const (
		trap    = "top script handler, "
		exit    = "top script handler exit, "
		trainer = "top/train gpu handler"
		loader  = ", train/loader gpu handler"
	)
	// Each round is a tree, or "" for the one before, and who is signalled in it.
	type rounds [][2]string
	for name, c := range map[string]rounds{
		"a trainer keeps its loaders": {{"top gpu handler, top/loader gpu", "top"}, {"!top gpu handler, top/loader gpu handler", ""}},
		"and if it then ignores":      {{"top gpu handler, top/loader gpu", "top"}, {"top gpu ignores, top/loader gpu", ""}},
		"or leaves it pending":        {{"top gpu blocks, top/loader gpu", "top"}, {"top gpu blocks pending, top/loader gpu", ""}},

		"past a container's monitor and client": {
			{"top script, top/client attends handler, mon monitor handler, mon/sh script init, sh/train gpu handler", "top train"},
			{"client attends handler, mon monitor handler", ""}, {"client attends handler", ""}, {"", "client"},
		},
		"whose death would end the container": {
			{"top tini, top/sh script, sh/run script, run/train gpu handler", "train"}, {"", ""}, {"top tini, top/sh script, sh/run script", "run sh"},
		},

		"through a trap":              {{trap + trainer + loader, "top train"}, {"", ""}},
		"through nested shells":       {{trap + "top/sub script, sub/train gpu handler", "top sub train"}},
		"through one that ignores":    {{"top ignores, " + trainer, "top train"}},
		"through one that blocks":     {{"top blocks, " + trainer, "top"}, {"top blocks pending, " + trainer, "train"}},
		"not through a forwarder":     {{"top handler, " + trainer + loader, "top"}, {"", ""}, {"!top handler, " + trainer + loader, "train"}},
		"nor one in sigwait":          {{"top sigwait, " + trainer, "top"}, {"", ""}},
		"no last call for one saving": {{"top handler, " + trainer, "top"}, {"!top handler, top/train gpu" + loader, ""}},
		"an orphan at once":           {{"top, " + trainer, "top"}, {"train gpu handler", "train"}},
		"unless it has heard":         {{"top handler, " + trainer, "top"}, {"train gpu" + loader, ""}},
		"a trap that came late":       {{"top", "top"}, {trap + trainer, "top train"}, {"", ""}},
		"a shell that became one":     {{trap + "top/sleep", "top sleep"}, {"top gpu handler", "top"}, {"", ""}},

		"& is left to the trap":     {{trap + trainer + " &", "top"}, {"top script, " + trainer + " &", ""}},
		"once it waits":             {{"top script handler busy, " + trainer + " &", ""}, {trap + trainer + " &", "top"}},
		"or never will":             {{"top script handler busy, " + trainer + " &", ""}, {"", ""}, {"", "top"}},
		"also with new handlers":    {{trap + "top/torchrun handler keys null, torchrun/train gpu handler", "top"}},
		"but not without a trap":    {{"top script, " + trainer + " &", "top train"}},
		"nor in the background":     {{"top script handler &, " + trainer + " &", "top train"}},
		"time is no &":              {{trap + "top/time &, time/train gpu handler", "top time"}},
		"sleep holds up no trap":    {{trap + trainer + " &, top/sleep", "top sleep"}},
		"a trap's commands may run": {{trap + trainer, "top train"}, {trap + "top/upload", ""}, {"", ""}, {"", ""}},
		"unless they open a GPU":    {{trap + trainer, "top train"}, {trap + "top/next", ""}, {trap + "top/next gpu &", "next"}},

		"an EXIT trap waits":     {{exit + trainer, "top:SIGSTOP train"}, {exit + "train gpu handler", "top:SIGSTOP"}, {exit + "top/x &", "top"}, {"", ""}},
		"also in an orphan":      {{"top ignores, top/sh script handler exit, sh/train gpu handler", "top sh:SIGSTOP train"}, {"top ignores, sh script handler exit", "sh"}},
		"unless it must forward": {{exit + trainer + " &", "top"}},
		"or is the only way":     {{exit + "top/train gpu ignores", "top train"}},

		"a helper waits, and drains": {{"train gpu handler, server", "train"}, {"", ""}, {"server", ""}, {"", "server"}},
		"a feeder waits":             {{trap + "top/feed 1>p, " + trainer + " 0<p", "top train"}},
		"a reader waits with no GPU": {{"a handler 1>p, b 0<p 1>q, c 0<q", "a"}, {"b 0<p 1>q, c 0<q", ""}, {"", "b"}, {"", ""}},
		"for the shell too":          {{"top script handler 1>p, top/tee 0<p", "top"}, {"", ""}, {"", ""}},
		"but not in a circle":        {{"a 0<q 1>p, b 0<p 1>q", "a b"}},
		"nor on a queue":             {{"a 4>p, b 3<p", "a b"}},
		"nor for its own child":      {{"a handler 3<p, a/b 1>p", "a"}},

		"conda run goes last":    {{"top 3<p, " + trainer + " 1>p", "train"}, {"", ""}, {"top 3<p", ""}, {"", "top"}, {"", ""}},
		"and $(train) at once":   {{"top script 3<p, " + trainer + " 1>p", "train"}, {"top script", "top"}},
		"unbuffer too":           {{"top handler master, " + trainer + " pty", "train"}, {"top handler master", ""}, {"", "top"}},
		"and the shell there":    {{"top handler master, top/sh script pty, sh/train gpu handler", "train"}, {"top handler master, top/sh script pty", "sh"}},
		"but not Jupyter":        {{"top handler master, top/sh prompt pty, " + trainer, "top"}},
		"and so does bwrap":      {{"top, top/one init, one/train gpu handler", "train"}, {"top, top/one init", "one:SIGKILL top"}},
		"a prompt is hung up":    {{"top prompt ignores, " + trainer, "train"}, {"", ""}, {"top prompt ignores", "top:SIGHUP"}, {"", ""}},
		"again if it missed it":  {{"top prompt", ""}, {"", "top:SIGHUP"}, {"", ""}, {"", "top:SIGHUP"}},
		"not while it tidies up": {{"top prompt", ""}, {"", "top:SIGHUP"}, {"top prompt, top/rm", ""}, {"", ""}},
		"also one just starting": {{"top script ignores", "top"}, {"top prompt ignores", ""}, {"", "top:SIGHUP"}},
		"after a CPU job too":    {{"top prompt, top/train handler", "train"}, {"", ""}, {"top prompt", "top:SIGHUP"}},
		"a deaf init is killed":  {{"one init", ""}, {"", "one:SIGKILL"}},
		"but not tini":           {{"one init", ""}, {"one init sigwait", "one"}, {"one init", ""}},
		"nor a trainer":          {{"one init gpu handler", "one"}, {"one init gpu", ""}},
	} {
		s, tree := newScene(), ""
		for i, round := range c {
			if round[0] != "" {
				tree = round[0]
			}
			if got := s.play(tree); got != round[1] {
				t.Errorf("%s, round %d: signalled %q, want %q", name, i+1, got, round[1])
			}
		}
	}
}

func TestATakeOverSignalsNobodyTwice(t *testing.T) {
	s := newScene()
	s.signalled = map[proc.ID]bool{{PID: s.pid("top")}: true, {PID: s.pid("a")}: true}
	if got := s.play("top script handler, top/a gpu ignores, a/loader gpu, top/b gpu handler"); got != "b" {
		t.Errorf("signalled %q, want only b", got)
	}
}

func TestATakeOverKeepsAShellPaused(t *testing.T) {
	s := newScene()
	s.signalled = map[proc.ID]bool{{PID: s.pid("train")}: true}
	if got := s.play("top script handler exit, top/train gpu ignores"); got != "top:SIGSTOP" {
		t.Errorf("signalled %q, want only the pause", got)
	}
}

func randomTree(random *rand.Rand) string {
	kinds := []string{"", "handler", "ignores", "script", "script handler", "prompt", "init", "blocks pending", "gpu handler", "&", "0<p", "1>p"}
	tree := "top " + kinds[random.IntN(len(kinds))]
	parents := []string{"", "top/"}
	for i := range random.IntN(12) {
		name := fmt.Sprint("p", i)
		tree += fmt.Sprintf(", %s%s %s", parents[random.IntN(len(parents))], name, kinds[random.IntN(len(kinds))])
		parents = append(parents, name+"/")
	}
	return tree
}

// Whatever the tree, by the last call each topmost holder has had one SIGTERM, nobody
// has had two signals, and no loader has had any.
func TestEveryTopmostHolderHearsOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		s, tree := newScene(), randomTree(random)
		sent := strings.Fields(strings.Join([]string{s.play(tree), s.play(tree), s.play(tree), s.play("!" + tree), s.play("!" + tree)}, " "))
		// A prompt that outlives its hang-up gets another.
		sent = slices.DeleteFunc(sent, func(d string) bool { return strings.HasSuffix(d, ":SIGHUP") })
		if len(slices.Compact(slices.Sorted(slices.Values(sent)))) != len(sent) {
			t.Fatalf("%s\nsignalled twice: %v", tree, sent)
		}
		holders := s.parse(tree).holders
		for _, m := range holders {
			isLoader := slices.ContainsFunc(holders, m.parent.within)
			if slices.Contains(sent, m.Name) == isLoader {
				t.Fatalf("%s\nwrong for %s: %v", tree, m.Name, sent)
			}
		}
	}
}

func TestInterruptsPassOnlyThroughScripts(t *testing.T) {
	job := newScene().parse("top script keys, top/server &, top/sub script keys, sub/uv keys, uv/train, top/inner prompt, inner/vim")
	var names []string
	for _, m := range throughShells(job.roots[0], unix.SIGINT) {
		names = append(names, m.Name)
	}
	if got := strings.Join(names, " "); got != "top sub uv inner" {
		t.Errorf("signalled %q", got)
	}
}

func TestWhichShellsAreInteractive(t *testing.T) {
	for line, want := range map[string]bool{
		"-bash": true, "bash --norc": true, "bash --rcfile rc": true, "zsh -f": true, "bash -ic train": true, "bash -o vi": true,
		"bash script": false, "bash -c train": false, "bash -eo pipefail script -i": false,
	} {
		if got := startsInteractive(strings.Fields(line), true); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
	if startsInteractive([]string{"bash"}, false) {
		t.Error("a shell that reads a pipe is taken for interactive")
	}
}

func BenchmarkPlan(b *testing.B) {
	var tree strings.Builder
	tree.WriteString("top script, top/tee 0<p")
	for i := range 10_000 {
		fmt.Fprintf(&tree, ", top/p%d 1>p 2>p", i)
	}
	job := newScene().parse(tree.String())
	for b.Loop() {
		new(shutdown).plan(job, stage{now: time.Now(), top: 1, linger: moment})
	}
}
