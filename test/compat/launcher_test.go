package compat

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// buildLauncher puts examples/launcher on the machines' PATH.
func buildLauncher(t *testing.T) {
	dir := asAnotherModule(t, "examples/launcher")
	binary := filepath.Join(rig.Bin, "launcher")
	output(t, nil, "go", "-C", dir, "build", "-trimpath", "-o", binary)
	rig.Must(t, os.Chmod(binary, 0o755))
}

func TestTheExampleLauncher(t *testing.T) {
	t.Parallel()
	buildLauncher(t)

	t.Run("takes the freest GPU, ends the tree and keeps the status", func(t *testing.T) {
		m := machine(t)
		m.Set("gpu A total=24G used=9G\ngpu A total=24G used=1G\ngpu A total=24G used=5G")
		m.Run(`launcher sh -c 'echo on $CUDA_VISIBLE_DEVICES; exec simjob mark job daemon [ setsid alloc 2G ready worker hold ] await worker exit 3'`).
			Exits(3).Prints("^on 1$").Says("GPU 1 memory freed")
		if m.Lives("job") || len(m.Records("claim")) > 0 {
			t.Error("a process or the claim is left")
		}
	})

	t.Run("waits for the memory", func(t *testing.T) {
		m := machine(t)
		m.Set("gpu A total=24G\nrelease-delay 1s")
		m.Run("launcher simjob alloc 2G").Exits(0).Says("memory freed")
		if free := *m.Status().GPUs[0].Free; free != 24<<30 {
			t.Errorf("only %d bytes are free", free)
		}
	})

	t.Run("says what it could not verify", func(t *testing.T) {
		m := machine(t)
		m.Set("gpu A total=24G memory=unified")
		m.Run("launcher simjob").Exits(0).Says("memory unverified")
	})

	t.Run("has a claim that gpurun honours and can cancel", func(t *testing.T) {
		m := machine(t).AsNewUser()
		job := m.Start("launcher simjob ready top hold")
		m.PID("top")
		m.Run("gpurun -x simjob").Exits(75)
		waiter := m.Start("gpurun -w simjob").Says("in line")
		m.Run("gpurun cancel " + m.Status().Jobs[0].ID).Exits(0)
		job.Wait().DiesOf(syscall.SIGTERM).Says("memory freed")
		waiter.Wait().Exits(0)
	})

	t.Run("honours gpurun's claim", func(t *testing.T) {
		m := machine(t)
		m.Start("gpurun -x simjob ready top hold")
		m.PID("top")
		m.Run("launcher simjob say started").Exits(1).Says("held exclusively").Omits("started")
	})

	t.Run("says that there is no driver", func(t *testing.T) {
		m := machine(t)
		m.Set("init not-loaded")
		m.Run("launcher simjob say started").Exits(1).Says("driver").Omits("started")
	})
}
