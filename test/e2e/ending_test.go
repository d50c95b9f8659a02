package e2e

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

var everyRequest = flag.Bool("every-request", false, "end each tree of the TestEnding tests in every way, not in one")

var (
	// A time limit is not among them: it would race with the trainer's start.
	endRequests  = []endRequest{bySIGTERM, byCancel, byKill, byMemory}
	endingShells = []string{"bash", "dash", "zsh"}
)

// inTurn gives neighbouring cases different requests, so that few cases cover all.
func inTurn(requests []endRequest, turn int) []endRequest {
	if *everyRequest {
		return requests
	}
	return []endRequest{requests[turn%len(requests)]}
}

// runBothWays runs a tree in the foreground and in the background.
func runBothWays(t *testing.T, tree jobTree, requests []endRequest, turn int, prepare func(*endTrial)) {
	for _, request := range inTurn(requests, turn) {
		t.Run(tree.name+"/foreground/"+request.name, func(t *testing.T) {
			e := newEndTrial(t, tree, request)
			prepare(e)
			e.startInForeground()
			e.end()
		})
	}
	for _, request := range inTurn(requests, turn+1) {
		t.Run(tree.name+"/background/"+request.name, func(t *testing.T) {
			e := newEndTrial(t, tree, request)
			prepare(e)
			// Here nothing tells the commands that a trap may signal from the others.
			e.tree.twice = tree.twice || strings.Contains(tree.script, "kill $!")
			e.startInBackground()
			e.end()
		})
	}
}

const byeTrap = "trap 'echo bye' EXIT INT TERM; "

// A last `:` keeps a shell from running the trainer in its own place.
var scriptTrees = []jobTree{
	{name: "plain", script: "./train; :"},
	{name: "trap", script: byeTrap + "./train; :"},
	{name: "ignoring", script: "trap '' TERM; ./train; :"},
	{name: "tee", script: "./train | tee log"},
	{name: "trap and filters", script: byeTrap + "./train 2>&1 | grep -v noise | sed s/^/0:/ >log; :"},
	{name: "slow filter", script: `./train | while read -r line; do sleep 0.1; echo "$line"; done >log`},
	{name: "subshells", script: byeTrap + "( " + byeTrap + "( ./train; : ); : ) | tee log; :"},
	{name: "two waited for", script: "./train & ./train & wait", trainers: 2},
	{name: "trap and wait", script: byeTrap + "./train | tee log & wait"},
	{name: "forwarding trap", script: "trap 'kill $!' TERM; ./train & wait; wait"},
	{name: "helper", script: "./helper & ./train; :"},
	{name: "trap and helper", script: byeTrap + "./helper & ./train | tee log; :"},
	// bash would run these at once, while the trainer saves.
	{name: "exit trap that ends the rest", script: "trap 'kill 0' EXIT; ./helper & ./train; :"},
	{name: "exit trap that tidies up", script: "trap 'rm loader.*' EXIT; ./train; :"},
	{name: "trap that uploads", script: "trap 'simjob sleep 200ms exec cp out log; exit' TERM; ./train >out; :"},
	{name: "trap and a next step", script: byeTrap + "./train; simjob mark job alloc 1G hold; :"},
	// The shell is gone, and the trainer an orphan, whether or not the trap signalled it.
	{name: "trap that forwards and leaves", script: "trap 'kill $!; exit' TERM; ./train & wait", twice: true},
}

func TestEndingUnderAShell(t *testing.T) {
	t.Parallel()
	for i, tree := range scriptTrees {
		for j, shell := range endingShells {
			tree := tree
			tree.name, tree.command = tree.name+"/"+shell, shell+" script"
			runBothWays(t, tree, endRequests, i*len(endingShells)+j, func(e *endTrial) { e.m.Need(shell) })
		}
	}
}

// Like conda run, this has no handler, and the trainer's stdout is a pipe to it.
const pythonReader = `import subprocess, time
with open("log", "wb", buffering=0) as log:
    for line in subprocess.Popen(["./train"], stdout=subprocess.PIPE).stdout:
        time.sleep(0.1)
        log.write(line)`

func TestEndingUnderALauncher(t *testing.T) {
	t.Parallel()
	for i, tree := range []jobTree{
		{name: "none", command: "./train"},
		{name: "bash with its output in tee", command: "bash script", script: "exec > >(tee log) 2>&1; " + byeTrap + "./train; :"},
		{name: "zsh with its output in tee", command: "zsh script", script: "exec > >(tee log) 2>&1; " + byeTrap + "./train; :"},
		{name: "make", command: "make -f script", script: "all:\n\t./train"},
		{name: "make and tee", command: "make -j2 -f script", script: "all: a b\na b:\n\t./train | tee -a log", trainers: 2},
		{name: "make in a script", command: "bash script", script: byeTrap + `printf 'all:\n\t./train\n' >Makefile; make | tee log; :`},
		{name: "xargs", command: "xargs -a script -P2 -n1 ./train", script: "1 2", trainers: 2},
		{name: "xargs in a script", command: "dash script", script: byeTrap + "seq 2 | xargs -P2 -n1 ./train | tee log; :", trainers: 2},
		{name: "tini", command: "tini -s ./train"},
		{name: "tini and a script", command: "tini -s bash script", script: "./train | tee log"},
		{name: "micromamba", command: "micromamba run -p ./env ./train"},
		{name: "micromamba in a script", command: "bash script", script: byeTrap + "micromamba run -p ./env ./train | tee log; :"},
		{name: "python3 reading the output", command: "python3 script", script: pythonReader},
		{name: "uv", command: "uv run ./train"},
		{name: "uv in a script", command: "bash script", script: byeTrap + "uv run ./train | tee log; :"},
	} {
		runBothWays(t, tree, endRequests, i, func(e *endTrial) {
			program, _, _ := strings.Cut(tree.name, " ")
			prepareLauncher(e, program)
		})
	}
}

func prepareLauncher(e *endTrial, program string) {
	switch program {
	case "none":
		return
	case "uv":
		e.m = e.m.WithPython().With("UV_OFFLINE=1", "UV_NO_CACHE=1")
	case "micromamba":
		rig.Must(e.m.T, os.MkdirAll(e.m.Path("env/conda-meta"), 0o755))
	}
	e.m.Need(program)
}

// torchrun signals each rank's whole group, so the data loaders must ignore SIGTERM.
func TestEndingUnderTorchrun(t *testing.T) {
	e := newEndTrial(t, jobTree{
		command:  rig.Offline + "torchrun --standalone --nproc-per-node 2 --no-python ./train",
		env:      []string{"LOADER=ignore TERM"},
		trainers: 2,
	}, byKill)
	e.m = e.m.WithPython("torch")
	e.m.NeedToRun(rig.Offline)
	e.startInBackground()
	e.end()
}

const (
	inUnshare = "unshare --map-root-user --pid --fork "
	inBwrap   = "bwrap --dev-bind / / --unshare-pid "
)

func TestEndingInAPIDNamespace(t *testing.T) {
	t.Parallel()
	// The simulator charges memory to a process's own idea of its PID, so no limit sees it.
	requests := []endRequest{bySIGTERM, byKill, byCancel}
	for i, c := range []struct{ name, prefix, command, script string }{
		{"unshare", inUnshare, "./train", ""},
		{"unshare and dash", inUnshare, "dash script", "./train | tee log; :"},
		{"unshare and a trap", inUnshare + "--kill-child ", "bash script", byeTrap + "./helper & ./train | tee log; :"},
		{"bwrap", inBwrap, "./train", ""},
		{"bwrap that takes its child along", inBwrap + "--die-with-parent ", "./train", ""},
		{"bwrap and bash", inBwrap, "bash script", "./train | tee log; :"},
	} {
		tree := jobTree{name: c.name, command: c.prefix + c.command, script: c.script}
		runBothWays(t, tree, requests, i, func(e *endTrial) { e.m.NeedToRun(c.prefix) })
	}
}

// The init of a PID namespace takes no default action on SIGTERM.
func TestEndingALeftoverThatIsAnInit(t *testing.T) {
	t.Parallel()
	for name, prefix := range map[string]string{"unshare": inUnshare, "bwrap": inBwrap, "bwrap as PID 1": inBwrap + "--as-pid-1 "} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, "idle-1").With(longGrace)
			m.NeedToRun(prefix)
			m.Run("gpurun simjob mark job fork [ exec " + prefix + "simjob mark job alloc 1G ready up hold ] await up")
			equal(t, "a survivor", m.Lives("job"), false)
		})
	}
}

// The shell ignores SIGTERM, and must not sit out the grace.
func TestEndingAnIdleInnerPromptAtTheTimeLimit(t *testing.T) {
	m := machine(t, "idle-1").With(longGrace)
	term := m.Prompt("bash")
	term.Enter("gpurun --time-limit 1s bash --norc; echo status $?")
	term.Expect("memory freed", "status 124")
}

// The trap stands in for the instant at which bash overlooks a SIGHUP.
func TestEndingAnInnerPromptThatMissesTheHangUp(t *testing.T) {
	m := machine(t, "idle-1").With(longGrace)
	term := m.Terminal("gpurun env 'PS1=inner> ' bash --norc")
	term.Expect("inner> ")
	term.Enter("trap 'trap - HUP' HUP")
	term.Expect("inner> ")
	term.Signal(syscall.SIGTERM)
	term.Expect("memory freed")
}

func TestEndingAtAnInnerPrompt(t *testing.T) {
	t.Parallel()
	for i, shell := range []string{"bash --norc", "dash", "zsh -f"} {
		for j, typed := range []string{"./train", "./train | tee log", "./helper & ./train &"} {
			for _, request := range inTurn(endRequests, 3*i+j) {
				t.Run(fmt.Sprintf("%s/%d/%s", shell, j, request.name), func(t *testing.T) {
					e := newEndTrial(t, jobTree{command: "env 'PS1=inner''> ' " + shell, script: typed}, request)
					e.m.Need(strings.Fields(shell)[0])
					term := e.m.Prompt("bash")
					e.output = term.Output
					term.Enter(e.commandLine())
					term.Expect("inner> ")
					term.Enter(typed)
					e.end()
				})
			}
		}
	}
}

// The trainer hears of it only at the last call, with a fifth of the grace left.
func TestEndingUnderAHandlerThatSwallowsTheSignal(t *testing.T) {
	t.Parallel()
	for i, tree := range []jobTree{
		{name: "program", command: "simjob count TERM swallowed fork [ exec ./train ] await saved"},
		{name: "trap", command: "bash script", script: "trap : TERM; ./helper & ./train > >(tee log) & until wait $!; do :; done"},
	} {
		tree.env = []string{"GPURUN_GRACE=10", "SAVING=50ms"}
		for _, request := range inTurn(endRequests, 2*i) {
			t.Run(tree.name+"/"+request.name, func(t *testing.T) {
				e := newEndTrial(t, tree, request)
				e.startInForeground()
				e.end()
			})
		}
	}
}

func TestEndingNamesTheGraceOnlyIfAGPUHolderIsKilled(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, job string
		named     bool
	}{
		{"slow trainer", "simjob alloc 1G count TERM sigterms ready up hold", true},
		{"under a trap", `bash -c "` + byeTrap + `simjob alloc 1G count TERM sigterms ready up hold | tee log; :"`, true},
		{"worker", "simjob fork [ setsid alloc 1G ignore TERM ready up hold ] hold", true},
		{"helper", "simjob fork [ count TERM sigterms ready helping hold ] await helping alloc 1G ready up hold", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := machine(t, "idle-1")
			p := m.Start("gpurun --grace 1 simjob mark job exec " + c.job)
			m.PID("up")
			p.Signal(syscall.SIGTERM)
			r := p.Wait().Says("memory freed")
			equal(t, "a survivor", m.Lives("job"), false)
			if c.named {
				r.Says(`SIGKILL.*--grace.*\n\z`)
			} else {
				r.Omits("--grace")
			}
		})
	}
}
