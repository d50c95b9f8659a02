package e2e

import (
	"slices"
	"syscall"
	"testing"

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
			p := m.Start(c.wrapper + " simjob mark job ready agent exec torchrun --nproc-per-node 2 --rdzv-backend c10d " +
				"--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 " + rig.Root + "/testdata/jobs/ranks.py")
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
