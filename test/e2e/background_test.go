package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// lateTrainer takes a name and a status. It opens its GPU on "open", and ends on "NAME.go".
const lateTrainer = "#!/bin/sh\nexec simjob mark job await open alloc 1G ready up await $1.go ready $1.done exit $2\n"

// withLateTrainer also has ./sleep, a simjob that gpurun takes for sleep(1).
func withLateTrainer(t *testing.T) *rig.Machine {
	m := unattended(t, "idle-1")
	m.Write("train", lateTrainer)
	rig.Must(t, os.Symlink(filepath.Join(rig.Bin, "simjob"), m.Path("sleep")))
	return m
}

// isWatched reports whether the keeper has a pidfd on a script's command. It opens one when it
// sees the script sleep, and closes it when it has seen the script go on to other work.
func isWatched(command int) bool {
	keeper := rig.Parent(rig.Parent(command))
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", keeper))
	return slices.ContainsFunc(files, func(path string) bool {
		info, _ := os.ReadFile(path)
		return strings.Contains(string(info), fmt.Sprintf("\nPid:\t%d\n", command))
	})
}

// awaitHandOver waits until what only starts a trainer, as `setsid -f` does, has gone.
func awaitHandOver(m *rig.Machine, trainer int) {
	m.T.Helper()
	m.Await("the trainer's parent to wait for it", func() bool { return asleep(rig.Parent(trainer)) })
}

// awaitOutput waits for a text in the file "out".
func awaitOutput(m *rig.Machine, text string) {
	m.T.Helper()
	m.Await("the log to say "+text, func() bool { return strings.Contains(m.Read("out"), text) })
}

func TestADetachedScriptsLastCommandsAreItsWork(t *testing.T) {
	t.Parallel()
	for i, script := range []string{
		"./train a 0 & ./train b 3 &",
		"nohup ./train a 0 >a.log 2>&1 & setsid ./train b 3 & echo $! >pid; exit 0",
		"for run in 'a 0' 'b 3'; do eval ./train $run & sleep 1; done",
		"cd . && ./train a 0 | tee log & (timeout 600 ./train b 3 &)",
		"./train a 0 & (cd .; exec ./train b 3) & until read -r name </proc/$!/comm && [ $name = simjob ]; do :; done",
		"setsid -f ./train a 0 & sh -c './train b 3 &' &",
		"exec bash -c 'set -m; ./train a 0 & ./train b 3 &'",
		"exec timeout 600 sh -c './train a 0 & sleep 1; ./train b 3 &'",
	} {
		for _, shell := range endingShells {
			t.Run(fmt.Sprint(shell, "/", i), func(t *testing.T) {
				m := withLateTrainer(t)
				m.Need(shell)
				m.Write("script", script)
				id := detach(m, "--output out --warm-up 1h "+shell+" script")
				awaitOutput(m, "the script has ended")
				m.Write("open", "")
				for _, trainer := range m.Ready("up", 2) {
					awaitHandOver(m, trainer)
				}
				m.Write("b.go", "")
				b := m.PID("b.done")
				m.Await("the failure", func() bool { return !alive(b) })
				m.Run("gpurun --name probe -x true").Exits(75)
				m.Write("a.go", "")
				m.Run("gpurun await " + id)
				equal(t, "the other one finished", m.Exists("a.done"), true)
				equal(t, "fate", strings.Fields(fates(m, ""))[0], ":itself:3")
			})
		}
	}
}

func TestAnInnerScriptThatHadAGPUMayEndWithATrainer(t *testing.T) {
	t.Parallel()
	for name, inner := range map[string]string{
		// The loop stands for a wait for a core.
		"that has begun": "./train a 3 & until [ -e leave ] || [ ! -e inner ]; do :; done",
		"after another":  "simjob alloc 1G ready up await leave; ./train a 3 &",
	} {
		t.Run(name, func(t *testing.T) {
			m := withLateTrainer(t)
			m.Write("open", "")
			m.Write("inner", inner)
			id := detach(m, "--output out --warm-up 1h sh -c 'sh inner &'")
			script := rig.Parent(m.PID("up"))
			m.AwaitSample()
			m.Write("leave", "")
			m.Await("the inner script to be reaped", func() bool { return rig.Parent(script) == 0 })
			m.Run("gpurun --name probe -x true").Exits(75)
			m.Write("a.go", "")
			m.Run("gpurun await " + id).Exits(3)
		})
	}
}

// keepsExitStatuses reports whether the kernel tells how another's child has ended.
func keepsExitStatuses(t *testing.T) bool {
	child := exec.Command("true")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	stat, _ := proc.ReadStat(child.Process.Pid)
	exit := proc.WatchExit(stat.ID)
	defer exit.Close()
	_ = child.Wait()
	_, known := exit.Status()
	return known
}

func TestACommandThatEndsBeforeItsScriptStillCounts(t *testing.T) {
	t.Parallel()
	if !keepsExitStatuses(t) {
		t.Skip("this kernel forgets the status of a process that is reaped")
	}
	const first = "simjob ready first await first.go exit $1 & ./sleep await woken; sleep 0.2"
	for name, c := range map[string]struct{ script, status string }{
		"a failure":       {first + "; ./train b 0 &", "3"},
		"in a loop":       {first + "; ./train b 0 & sleep 1", "3"},
		"as does success": {first + "; ./train b 0 & sleep 1", "0"},
	} {
		t.Run(name, func(t *testing.T) {
			m := withLateTrainer(t)
			m.Write("script", c.script+"\nexit 0")
			m.Write("open", "")
			id := detach(m, "--output out --warm-up 1h bash script "+c.status)
			early := m.PID("first")
			m.Await("the sleep to be seen", func() bool { return isWatched(early) })
			m.Write("first.go", "")
			m.Await("the shell to reap it", func() bool { return !proc.Exists(early) })
			m.Write("woken", "")
			awaitOutput(m, "the script has ended")
			m.Write("b.go", "")
			m.Run("gpurun await " + id)
			equal(t, "the other one finished", m.Exists("b.done"), true)
			equal(t, "fate", fates(m, ""), ":itself:"+c.status)
		})
	}
}

// afterScript delays a last command, which the shell could otherwise reap before it exits.
const afterScript = "s=$$; (while kill -0 $s; do sleep 0.01; done; %s) 2>&- &"

func TestADetachedScriptsServerIsALeftover(t *testing.T) {
	t.Parallel()
	if !proc.HasPidfd() {
		t.Skip("only a pidfd shows what the keeper has seen")
	}
	const serve = "simjob mark job alloc 1G ready serving hold & ./sleep await woken; simjob await evaluated\n"
	for name, c := range map[string]struct{ last, says string }{
		"alone":            {"exit 0", "ending 1 leftover"},
		"before a trainer": {fmt.Sprintf(afterScript, "simjob alloc 1G"), "starting 1 command"},
	} {
		t.Run(name, func(t *testing.T) {
			m := withLateTrainer(t)
			m.Write("script", serve+c.last)
			id := detach(m, "--output out --warm-up 1h bash script")
			server := m.PID("serving")
			m.Await("the sleep to be seen", func() bool { return isWatched(server) })
			m.Write("woken", "")
			m.Await("the evaluation to be seen", func() bool { return !isWatched(server) })
			m.Write("evaluated", "")
			m.Run("gpurun await " + id).Exits(0)
			awaitOutput(m, c.says)
			equal(t, "a survivor", m.Lives("job"), false)
		})
	}
}

func TestACommandThatItsScriptKilledMayTakeLongToDie(t *testing.T) {
	m := unattended(t, "idle-1")
	// A stopped process does not die of its SIGTERM until it is continued.
	m.Write("script", `simjob mark job ready up hold &
		until [ -s up ]; do :; done
		kill -STOP $!
		until read -r _ _ state _ </proc/$!/stat && [ $state = T ]; do :; done
		kill $!`)
	id := detach(m, "--output out --warm-up 1h dash script")
	awaitOutput(m, "the script has ended")
	m.Run("sleep 1.5") // any time beyond the moment that a handler gets
	signal(m.PID("up"), syscall.SIGCONT)
	m.Run("gpurun await " + id).Exits(0)
}

func TestADetachedScriptsOtherLeftoversAreEnded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ options, script, fate, says string }{
		"a trainer's worker":     {"", "simjob mark job alloc 1G fork [ hold ]; :", ":itself:0", "ending 1 leftover"},
		"a failed script's":      {"", "simjob mark job alloc 1G hold & exit 4", ":itself:4", "ending 1 leftover"},
		"one that has no GPU":    {"--warm-up 0.3", "simjob mark job hold &", ":itself:0", "has opened no GPU in 0.3s"},
		"one that only shows":    {"--warm-up 0.3", "simjob mark job name nvidia-smi alloc 1M hold &", ":itself:0", "has opened no GPU"},
		"one that it has killed": {"", "simjob mark job alloc 1G ready up hold & simjob await up; kill $!", ":itself:0", "exit 0"},
		"one that dies early":    {"", fmt.Sprintf(afterScript, "exit 5"), ":itself:5", "exit 5"},
		"past the time limit ":   {"--time-limit 1", "simjob mark job alloc 1G hold &", ":time-limit:124", "time limit"},
	} {
		t.Run(name, func(t *testing.T) {
			m := unattended(t, "idle-1")
			m.Write("script", c.script)
			m.Run("gpurun await " + detach(m, "--output out --warm-up 1h "+c.options+" bash script"))
			equal(t, "fate after\n"+m.Read("out"), fates(m, ""), c.fate)
			awaitOutput(m, c.says)
			equal(t, "a survivor", m.Lives("job"), false)
		})
	}
}

func TestAScriptsSuccessIsNotThatOfItsUnfinishedWork(t *testing.T) {
	t.Parallel()
	for victim, want := range map[string]string{"gpurun": ":request:143", "keeper": ":request:125"} {
		t.Run(victim, func(t *testing.T) {
			m := withLateTrainer(t)
			m.Write("open", "")
			id := detach(m, "--output out --warm-up 1h sh -c './train a 0 &'")
			awaitOutput(m, "the script has ended")
			if keeper := rig.Parent(m.PID("up")); victim == "keeper" {
				signal(keeper, syscall.SIGKILL)
			} else {
				signal(rig.Parent(keeper), syscall.SIGTERM)
			}
			m.Run("gpurun await " + id)
			equal(t, "fate", fates(m, ""), want)
			equal(t, "a survivor", m.Lives("job"), false)
		})
	}
}

func TestANoteNamesLargeFilesLeftInSharedMemory(t *testing.T) {
	t.Parallel()
	for _, grace := range []string{"0", "300"} {
		t.Run("grace "+grace, func(t *testing.T) {
			m := machine(t, "idle-1")
			dir, err := os.MkdirTemp("/dev/shm", "gpurun-")
			if err != nil {
				t.Skip(err)
			}
			t.Cleanup(func() { os.RemoveAll(dir) })
			m.Shell("cd " + dir + "; truncate -s 2G 'is large' unused; truncate -s 50M open; truncate -s 4K small").Exits(0)
			m.Write("job", `exec simjob ready up hold 3<"$1" 4<"$2" 5<"$3"`)
			p := m.Start(fmt.Sprintf("gpurun --grace %s --report r sh -c 'sh job %s/[ios]*; :'", grace, dir))
			m.PID("up")
			p.Signal(syscall.SIGTERM)
			p.Wait().Says(`note: .*/is large \(2(.0)? GiB\), .*/open \(50 MiB\);`).Omits("small|unused")
			equal(t, "in the report", strings.Contains(m.Read("r"), `"shared-memory"`), true)
			left, _ := os.ReadDir(dir)
			equal(t, "files left", len(left), 4)
		})
	}
}
