package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

func TestTorchrun(t *testing.T) {
	t.Parallel()
	const ranks, workers = 2, 2
	for _, c := range []struct {
		name, wrapper          string
		killsWrapper, survives bool
	}{
		{"agent killed", "gpurun --grace 2", false, false},
		{"gpurun killed", "gpurun --grace 2", true, false},
		{"bare", "", false, true},
		{"under tini", "tini -s -g --", false, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := rig.New(t, "idle-4").WithPython("torch").With("OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo")
			if c.name == "under tini" {
				m.Need("tini")
			}
			m.NeedToRun(rig.Offline)
			p := m.Start(rig.Offline + c.wrapper + " simjob mark job ready agent exec torchrun --standalone --nproc-per-node 2 " +
				rig.Root + "/testdata/jobs/ranks.py")
			var tree []proc.ID
			t.Cleanup(func() {
				for _, id := range tree {
					_ = id.Signal(syscall.SIGKILL)
				}
			})
			if !rig.Eventually(3*rig.Patience, func() bool { return lines(m, "up") == ranks*(1+workers) || !p.Running() }) || !p.Running() {
				t.Fatalf("torchrun did not start:\n%s", p.Stderr())
			}
			for _, pid := range m.Ready("up", ranks*(1+workers)) {
				tree = append(tree, rig.Identify(pid))
			}

			if c.killsWrapper {
				p.Signal(syscall.SIGKILL)
				m.Await("the keeper to end the tree", func() bool { return !m.Lives("job") && len(proc.Living(tree)) == 0 })
				return
			}
			signal(m.PID("agent"), syscall.SIGKILL)
			r := p.Wait()
			equal(t, "processes are left", slices.ContainsFunc(tree, proc.ID.Alive), c.survives)
			if !c.survives {
				r.DiesOf(syscall.SIGKILL).Says(`ending \d leftover processes`).Says("memory freed")
			}
		})
	}
}

func TestTheRecipeForSavingQuotesTheTrainer(t *testing.T) {
	trainer, err := os.ReadFile(rig.Root + "/test/gpu/train.py")
	rig.Must(t, err)
	unindented := strings.ReplaceAll(string(trainer), "\n    ", "\n")
	equal(t, "train.py has the function", strings.Contains(string(trainer), rig.Recipe(t, "def ignore_sigterm")), true)
	equal(t, "train.py has the loop", strings.Contains(unindented, rig.Recipe(t, "sigterms = []")), true)
}

// The training of `make test-gpu`, on the CPU.
func TestTorchSavesAtTheTimeLimitAndResumes(t *testing.T) {
	m := machine(t, "idle-1").WithPython("torch").With("OMP_NUM_THREADS=1", "PYTHON_EXEC=./rank", longGrace)
	m.NeedToRun(rig.Offline)
	// Each rank holds simulated memory, which its DataLoader workers inherit.
	m.Write("rank", "#!/bin/sh\nexec simjob mark job alloc 1G exec python \"$@\"")
	train := func(limit time.Duration, lastStep int) rig.Result {
		p := m.Start(fmt.Sprintf("%s gpurun --report r --time-limit %s simjob mark job exec %s/test/gpu/train.sh 2 %d",
			rig.Offline, limit, rig.Root, lastStep))
		p.Ends(limit)
		r := p.Wait().Omits("--grace")
		equal(t, "a survivor", m.Lives("job"), false)
		equal(t, "verdict", *m.Report("r").Memory, "freed")
		return r
	}

	// A limit that falls while PyTorch is starting tests nothing, so try a longer one.
	const never, longest = 1_000_000, 3 * rig.Patience
	var first rig.Result
	for limit := 20 * time.Second; !strings.Contains(m.Read("train.log"), "step 10, loss"); limit *= 2 {
		if limit > longest {
			t.Fatalf("the training does not start:\n%s", first.Stdout)
		}
		m.Run("rm -f checkpoint.pt")
		first = train(limit, never).Exits(124)
	}
	first.Says("peak 2 GiB").Prints("^the script ends$").Prints("^saved step").Omits("DataLoader worker")
	saved := regexp.MustCompile(`(?m)^saved (step (\d+) with weights \S+)$`).FindStringSubmatch(m.Read("train.log"))
	if saved == nil {
		t.Fatalf("the log lacks the trainer's last line:\n%s", m.Read("train.log"))
	}

	step, err := strconv.Atoi(saved[2])
	rig.Must(t, err)
	train(longest, step+5).Exits(0).Prints("^resumed " + saved[1] + "$").Prints(fmt.Sprintf("^saved step %d ", step+5))
}
