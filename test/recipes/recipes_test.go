//go:build recipes

package recipes

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// Two jobs at once each get their own GPUs and their own port.
func TestLaunchersOfRanks(t *testing.T) {
	for name, text := range map[string]string{"torchrun": "torchrun --standalone", "accelerate": "accelerate launch"} {
		t.Run(name, func(t *testing.T) {
			m := machine(t).With("GPURUN_EXCLUDE=")
			job := strings.Replace(rig.Recipe(t, text), "--nproc-per-node=gpu", "--nproc-per-node=2", 1)
			// A configuration that would send every job to the same cards.
			rig.Must(t, os.Mkdir(m.Path("accelerate"), 0o777))
			m.Write("accelerate/default_config.yaml", "{compute_environment: LOCAL_MACHINE, distributed_type: MULTI_GPU, gpu_ids: '0,1'}")
			p := start(m.With("HF_HOME="+m.Dir), job+" & "+job+" & wait")
			equal(m, "sets of GPUs", len(slices.Compact(awaitTrainers(m, p, 4))), 2)
			equal(m, "ports", len(slices.Compact(slices.Sorted(slices.Values(lines(m, "ports"))))), 2)
			endJobs(m, p)
		})
	}
}

func TestEnvironments(t *testing.T) {
	const (
		// The environment "ml" is the one that has the programs.
		conda = `mkdir envs; ln -s "$(dirname "$(dirname "$(command -v python)")")" envs/ml
			export CONDA_ENVS_PATH=$PWD/envs MAMBA_ROOT_PREFIX=$PWD; `
		project = `printf '[project]\nname = "ml"\nversion = "1"\n' >pyproject.toml; `
	)
	// micromamba waits 3 s, and the others must wait longer than that.
	for _, c := range []struct{ name, setup, text, saving string }{
		{"conda activate", conda + `eval "$(conda shell.bash hook)"; `, "conda activate", "4s"},
		{"conda run", conda, "conda run", "4s"},
		{"micromamba", conda, "micromamba run", "300ms"},
		{"uv", project, "uv run", "4s"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := machine(t).With("GPURUN_DEVICES=3", "SAVING="+c.saving)
			p := start(m, c.setup+rig.Recipe(t, c.text))
			equal(m, "GPUs", awaitTrainers(m, p, 1), given("3"))
			endJobs(m, p).Prints("^last-line$")
		})
	}
}

func TestApptainer(t *testing.T) {
	// The image is empty, and borrows the host's programs.
	const image = `mkdir -p image.sif/{usr,etc,tmp,proc,sys,dev,var/tmp}; ln -s usr/{bin,sbin,lib,lib64} image.sif
		export APPTAINER_BIND=/usr,$(dirname "$(command -v simjob)"),$PWD
		export APPTAINERENV_PATH=$(dirname "$(command -v simjob)"):$PWD:/usr/bin APPTAINERENV_GPUSIM=$GPUSIM
		ln -s /usr/bin/python3 python; `
	for _, options := range []string{"--nv", "--nv --cleanenv", "--nv --containall --pwd $PWD"} {
		t.Run(options, func(t *testing.T) {
			m := machine(t).With("GPURUN_DEVICES=3")
			p := start(m, image+strings.Replace(rig.Recipe(t, "gpurun apptainer exec"), "--nv", options, 1))
			equal(m, "GPUs", awaitTrainers(m, p, 1), given("3"))
			endJobs(m, p).Prints("^last-line$")
		})
	}
}

func TestRay(t *testing.T) {
	t.Run("in the job, whose driver crashes", func(t *testing.T) {
		// Ray's agents then hang, and have to be killed.
		m := machine(t).With("GPURUN_GRACE=3")
		p := start(m, rig.Recipe(t, "RAY_ADDRESS=local"))
		equal(m, "GPUs", awaitTrainers(m, p, 2), given("2", "3"))
		rig.Must(t, p.Descendant("python").Signal(syscall.SIGKILL))
		p.Wait().Prints("^2 GPUs$").Says("memory freed")
		equal(m, "survivors", survivors(m), nil)
	})
	t.Run("as a cluster", func(t *testing.T) {
		m := machine(t)
		p := start(m, "{ simjob await ray/ray_current_cluster; RAY_ADDRESS=localhost:6379 exec simjob ready driver exec python tune.py; } & "+
			rig.Recipe(t, "ray start"))
		driver := rig.Identify(m.PID("driver"))
		defer func() { _ = driver.Signal(syscall.SIGKILL) }()
		equal(m, "GPUs", awaitTrainers(m, p, 2), given("2", "3"))
		terminateJobs(m)
		p.Wait().Says("memory freed")
		_ = driver.Signal(syscall.SIGKILL)
		m.Await("the driver to die", func() bool { return !driver.Alive() })
		equal(m, "survivors", survivors(m), nil)
	})
}

func TestDask(t *testing.T) {
	m := machine(t)
	worker := rig.Recipe(t, "dask worker")
	p := start(m, "simjob die-with-parent exec python tasks.py & client=$!; ("+worker+" & "+worker+" & wait); kill -KILL $client; wait")
	equal(m, "GPUs", awaitTrainers(m, p, 2), given("2", "3"))
	endJobs(m, p)
}

func TestJupyter(t *testing.T) {
	m := machine(t).With("GPURUN_DEVICES=3")
	// The server's PATH has neither gpurun nor the kernel's Python.
	p := start(m, rig.Recipe(t, "kernel.json")+`
		ln -s "$(command -v simjob)" .; python=$(command -v python)
		PATH=$PWD:/usr/bin exec "$python" -u server.py`)
	rig.Eventually(rig.Patience, func() bool { return len(lines(m, "kernel")) == 1 || !p.Running() })
	if !p.Running() {
		t.Fatalf("the server failed:\n%s%s", p.Stdout(), p.Stderr())
	}
	equal(m, "the memory is held after a restart", m.Lives("before"), false)

	p.Signal(syscall.SIGKILL)
	p.Wait().Prints("^on GPU 3\n(KeyboardInterrupt\n){4}kept 42$")
	m.Await("the kernel to end with its server", func() bool { return survivors(m) == nil })
	m.Run("gpurun -x true").Exits(0)
}

func TestLoggingOut(t *testing.T) {
	for i, command := range strings.Split(rig.Recipe(t, "tmux new"), "\n") {
		t.Run([]string{"tmux", "nohup"}[i], func(t *testing.T) {
			m := machine(t)
			m = m.With("GPURUN_DEVICES=3", "TMUX_TMPDIR="+m.Dir, "SHELL=/bin/sh")
			m.Need("tmux")
			terminal := m.Prompt("bash")
			terminal.Enter(command)
			trainer := rig.Identify(m.PID("up"))
			terminal.HangUp()
			terminal.Wait()

			terminateJobs(m)
			m.Await("the job to end", func() bool { return !trainer.Alive() && survivors(m) == nil })
			equal(m, "checkpoints", len(lines(m, "saved")), 1)
		})
	}
}
