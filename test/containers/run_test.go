//go:build containers

package containers

import (
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/container"
	"github.com/gpurun/gpurun/test/rig"
)

func TestTheContainerGetsTheJobsCardsAndVariables(t *testing.T) {
	withEach(t, func(t *testing.T, h host) {
		r := h.With("GPURUN_PARAM_seed=7", "SECRET=1").
			Run("gpurun -v -d 1 -m 2G nice " + h.run + "--rm --gpus all -e CUDA_VISIBLE_DEVICES -e TF_FORCE_GPU_ALLOW_GROWTH=no image sh -c 'env; echo $0 $1' --gpus all")
		r.Exits(0).Prints("^--gpus all$").Omits("daemon|SECRET|GIVEN_(aaaa|all)|leftover").Says("memory freed")
		for _, variable := range []string{
			"CUDA_VISIBLE_DEVICES=GPU-bbbb", "NVIDIA_VISIBLE_DEVICES=GPU-bbbb", "GPURUN_JOB_GPU_COUNT=1", "GPURUN_PARAM_seed=7",
			"XLA_PYTHON_CLIENT_PREALLOCATE=false", "TF_FORCE_GPU_ALLOW_GROWTH=no",
		} {
			r.Prints("^" + variable + "$")
		}
		if h.engine == "docker" { // the service ignores --gpus
			r.Says("running nice docker run .* --gpus device=GPU-bbbb --env")
		} else {
			r.Prints("^GIVEN_bbbb=1$")
		}
		h.Run("gpurun -d 0,1 -n 2 " + h.run + "--rm image env").Exits(0).Prints("^CUDA_VISIBLE_DEVICES=GPU-aaaa,GPU-bbbb$")
		equal(t, "containers", h.containers(), "")
	})
}

func TestASweepAndARetry(t *testing.T) {
	t.Parallel()
	h := withPodman(t)
	h.Run("gpurun -d 0,1 --name sweep --each seed=1..2 " + h.run + "--rm image sh -c 'echo $GPURUN_PARAM_seed $OMP_NUM_THREADS >seed$0' {seed}").Exits(0)
	h.Run("gpurun await sweep").Exits(0)
	h.Run("cat seed1 seed2").Prints(`\A1 \d+\n2 \d+\n\z`)

	h.Run("gpurun -d 0 --detach --name again --retry 1 " + h.run + "--name box --cidfile id image sh -c '[ -e tried ] || ! touch tried'").Exits(0)
	h.Run("gpurun await again").Exits(0)
	h.Run("gpurun logs again").Prints("now named box-")
}

func TestACardThatTheEngineLacks(t *testing.T) {
	t.Parallel()
	h := withPodman(t)
	h.Run("gpurun -d 2 " + h.run + "--rm image true").Says("unresolvable CDI devices").Says("hint: install nvidia-container-toolkit")
	h.Run("gpurun -d 0 " + h.run + "--rm --no-such=option image true").Exits(125).Omits("toolkit")
	h.Run("gpurun doctor").Exits(0).Prints("^warn +containers +podman .*no CDI specification names GPU-cccc")
	h.Set("gpu Card uuid=GPU-aaaa")
	h.Run("gpurun doctor").Prints("^ok +containers +podman")
}

// With --rm, podman's service gives Docker's client a status of 0.
func TestAsBare(t *testing.T) {
	withEach(t, func(t *testing.T, h host) {
		h.Shell("echo 7 | gpurun -d 0 " + h.run + "-i image sh -c 'read n; echo got $n; exit $n'").Exits(7).Prints(`\Agot 7\n\z`)

		terminal := h.Terminal("gpurun -d 0 " + h.run + "-it image sh")
		terminal.Expect("# ")
		terminal.Enter("simjob say $((6*7)) hold")
		terminal.Expect(`\n42\r`)
		terminal.Type(rig.CtrlC)
		terminal.Expect("# ")
		terminal.Enter("exit 5")
		terminal.Wait().Exits(5)

		terminal = h.Terminal("gpurun -d 0 " + h.run + "image simjob count INT heard alloc 1G say waiting await-count exit 3")
		terminal.Expect("waiting")
		h.holder("running")
		terminal.Type(rig.CtrlC)
		terminal.Wait().Exits(3)
		equal(t, "SIGINTs", h.Read("heard"), "x\n")
	})
}

func TestItsProcessesAreTheJobs(t *testing.T) {
	withEach(t, func(t *testing.T, h host) {
		p := h.Start("gpurun -d 0 -m 6G --max-memory 5G --report report " + h.run + "--rm image sh -c 'simjob alloc 4G await more alloc 2G hold; :'")
		h.holder("running")
		// What it has taken comes out of its reservation.
		equal(t, "available", *h.Status().GPUs[0].Available, *h.Status().GPUs[0].Free-2<<30)
		h.Write("more", "")
		p.Wait().Exits(124).Says("memory freed").Omits("outside the job")
		equal(t, "peak", *h.Report("report").GPUs[0].Peak, 6<<30)
	})
}

func TestAPullIsNoIdleTime(t *testing.T) {
	t.Parallel()
	h := withDocker(t)
	// An idle job, with the same limit, says when the pull has lasted long enough.
	h.Write("docker", `#!/bin/sh
		[ "$1" = run ] && simjob ready pulling await pulled
		exec /usr/bin/docker "$@"`)
	const idle = "gpurun --idle-timeout 1s "
	p := h.Start(idle + "-d 0 ./" + h.run + "--rm image simjob alloc 1G ready ran hold")
	h.PID("pulling")
	h.Run(idle + "-d 1 simjob alloc 1G hold").Exits(124)
	equal(t, "messages", strings.Count(p.Stderr(), "\n"), 1)
	h.Write("pulled", "")
	p.Wait().Exits(124).Says("no work on GPU 0")
	h.PID("ran")

	h.Run("rm pulling pulled")
	h.Write("docker", `#!/bin/sh
		[ "$1" = run ] && exec simjob ready pulling hold "$@"
		exec /usr/bin/docker "$@"`)
	p = h.Start("gpurun --grace 10m ./" + h.run + "image true")
	h.PID("pulling")
	p.Signal(syscall.SIGTERM)
	p.Wait().DiesOf(syscall.SIGTERM)
}

func TestARemoteContextIsRefusedWithoutAConnection(t *testing.T) {
	t.Parallel()
	h := withPodman(t)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	rig.Must(t, err)
	defer func() { _ = listener.Close() }()
	h.Run("docker context create other --docker host=tcp://" + listener.Addr().String()).Exits(0)
	h.Run("gpurun docker --context other run image").Exits(125).Says("remote engine .tcp://127")
	rig.Must(t, listener.SetDeadline(time.Now().Add(200*time.Millisecond)))
	if _, err := listener.Accept(); err == nil {
		t.Error("the engine was connected to")
	}
}

// The clients' own help says which of their options take no value.
func TestEverySwitchIsKnown(t *testing.T) {
	withEach(t, func(t *testing.T, h host) {
		help := h.Run(h.engine + " run --help").Exits(0).Stdout
		options := regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S)?`).FindAllStringSubmatch(help, -1)
		if len(options) < 50 {
			t.Fatalf("%d options in:\n%s", len(options), help)
		}
		for _, option := range options {
			for _, name := range option[1:3] {
				if name != "" && name != "--help" {
					_, isSwitch := container.Parse([]string{h.engine, "run", name, "image"})
					equal(t, name+" is a switch", isSwitch, option[3] == "")
				}
			}
		}
	})
}
