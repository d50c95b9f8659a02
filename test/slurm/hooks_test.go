//go:build slurm

package slurm

import (
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

// The job takes the card that Slurm means by GPU 0, as it would when confined.
const leaky = "simjob daemon [ mark leak setsid ignore TERM alloc-on 2 4G ready worker hold ] await worker"

func TestTheEpilogEndsOnlyItsJobsLeftovers(t *testing.T) {
	c := newCluster(t, "--drain")
	c.Write("hit", "")
	c.Write("up", "")
	const innocent = "simjob count TERM hit "
	suspended := c.submit("-w n1 --gres=shard:1", "exec "+innocent+"daemon [ setsid alloc-on 2 1G ready up hold ] hold")
	c.Ready("up", 1)
	c.admin("scontrol suspend " + suspended).Exits(0)
	c.submit("-w n1", "exec "+innocent+"ready up hold")
	c.Start(c.asUser(innocent + "ready up hold")) // the login shell
	c.Ready("up", 3)

	id := c.submit("-w n1 --gres=shard:1", leaky+" await go")
	worker := c.PID("worker")
	// Another user claims to be that job.
	c.AsNewUser().With("SLURM_JOB_ID=" + id).Start(innocent + "ready up hold")
	others := c.Ready("up", 4)
	c.Write("go", "")
	c.hookSays(fmt.Sprintf(`epilog job %s \(nobody\) GPU 2: clean; ended pid %d \(simjob, nobody, 4 GiB\)$`, id, worker))
	equal(t, "the worker lives", c.Lives("leak"), false)
	equal(t, "drained", c.drained("n1"), "")
	equal(t, "signals to others", c.Read("hit"), "")
	for _, pid := range others {
		equal(t, "an innocent process lives", rig.Identify(pid).Alive(), true)
	}
}

func TestASecondJobOnAShardOfTheCardLives(t *testing.T) {
	c := newCluster(t, "--drain")
	second := c.submit("-w n1 --gres=shard:1", "exec simjob count TERM hit daemon [ setsid alloc-on 2 1G ready up hold ] hold")
	c.PID("up")
	id := c.submit("-w n1 --gres=shard:1", leaky)
	c.hookSays("prolog job " + id + ` \(nobody\) GPU 2: clean$`)
	c.hookSays("epilog job " + id + ` \(nobody\) GPU 2: clean; ended`)
	equal(t, "drained", c.drained("n1"), "")
	equal(t, "the second lives", rig.Identify(c.PID("up")).Alive() && c.Read("hit") == "", true)
	c.jobIs(second, "RUNNING")
}

func TestMemoryThatDoesNotReturn(t *testing.T) {
	for options, want := range map[string]struct{ says, reason string }{
		"--drain":          {"dirty: GPU 2 has 4 GiB in use with no live owner; ended pid .*; draining the node$", "Epilog error"},
		"":                 {`dirty: GPU 2 has 4 GiB in use with no live owner; ended pid .*\)$`, ""},
		"--drain --shared": {"clean: .* which a shared card is allowed", ""},
	} {
		t.Run(options, func(t *testing.T) {
			c := newCluster(t, "--verify-timeout 1 "+options)
			c.Set("release-delay 500s\n" + gpus)
			c.submit("-w n1 --gres=gpu:1", leaky)
			c.hookSays(`epilog job \d+ \(nobody\) GPU 2: ` + want.says)
			equal(t, "drained", c.drained("n1"), want.reason)
		})
	}
}

func TestADirtyGPUStopsTheJobInTheProlog(t *testing.T) {
	c := newCluster(t, "--drain --verify-timeout 1")
	c.Write("hit", "")
	squatter := c.Start(c.asUser("simjob count TERM hit alloc-on 2 6G ready up hold"))
	c.PID("up")
	c.submit("-w n1 --gres=gpu:1", "touch ran")
	c.hookSays(fmt.Sprintf(`prolog job \d+ \(nobody\) GPU 2: dirty: GPU 2 is held by pid %d \(simjob, nobody, 6 GiB\); nothing was killed; draining`, squatter.PID))
	c.hookSays("epilog")
	equal(t, "drained", strings.HasSuffix(c.drained("n1"), "log error"), true)
	equal(t, "untouched", squatter.Running() && c.Read("hit") == "" && !c.Exists("ran"), true)
}

func TestDryRun(t *testing.T) {
	c := newCluster(t, "--dry-run")
	c.submit("-w n1 --gres=gpu:1", leaky)
	c.hookSays(`epilog .*: dirty: .*; would end pid \d+`)
	equal(t, "the worker lives", c.Lives("leak"), true)
}

func TestCancelAndRequeue(t *testing.T) {
	c := newCluster(t, "--drain")
	id := c.submit("-w n1 --gres=gpu:1", "exec simjob daemon [ mark leak setsid ignore TERM alloc-on 2 4G ready worker hold ] hold")
	end := func(run int, command string) {
		c.Ready("worker", run)
		c.admin(command + id).Exits(0)
		c.Await("the epilog", func() bool { return strings.Count(c.Read("hooks"), "clean; ended pid") == run })
		equal(t, "the worker lives", c.Lives("leak"), false)
		equal(t, "drained", c.drained("n1"), "")
	}
	end(1, "scontrol requeue ")
	c.startAgain(id)
	end(2, "scancel ")
}

func TestTwoNodesAndAnEpilogWithNoProlog(t *testing.T) {
	c := newCluster(t, "--drain")
	c.submit("-N 2 --gres=gpu:1", "srun sh -c 'simjob daemon [ mark leak setsid ignore TERM alloc-on 2 1G ready $SLURMD_NODENAME hold ] await $SLURMD_NODENAME >/dev/null 2>&1'")
	for _, node := range []string{"n1", "n2"} {
		c.hookSays(fmt.Sprintf(`epilog .*: clean; ended pid %d \([^)]*\)$`, c.PID(node)))
		equal(t, "drained", c.drained(node), "")
	}

	// No step starts on the second node, so it runs no prolog.
	id := c.submit("-N 2 --gres=gpu:1", "true")
	c.Await("both epilogs", func() bool { return strings.Count(c.Read("hooks"), "epilog job "+id+" (nobody) GPU 2: clean") == 2 })
	equal(t, "prologs", strings.Count(c.Read("hooks"), "prolog job "+id), 1)
}

func TestAHungDriver(t *testing.T) {
	for options, reason := range map[string]string{"--drain": "", "--drain=unverified": "Epilog error"} {
		t.Run(options, func(t *testing.T) {
			c := newCluster(t, "--verify-timeout 2 "+options)
			c.submit("-w n1 --gres=gpu:1", leaky+" await go")
			c.PID("worker")
			c.Set("init hang\n" + gpus)
			c.Write("go", "")
			c.hookSays(`epilog .* Slurm's GPU 0: unverified: the NVIDIA driver does not answer; ended pid`)
			equal(t, "the worker lives", c.Lives("leak"), false)
			equal(t, "drained", c.drained("n1"), reason)
		})
	}
}

func TestAMistypedOptionDrainsNothing(t *testing.T) {
	c := newCluster(t, "--drain=unverified --sahred")
	c.jobIs(c.submit("-w n1 --gres=gpu:1", "true"), "COMPLETED")
	c.hookSays("unknown option --sahred; did you mean --shared")
	equal(t, "drained", c.drained("n1"), "")
}

func TestAJobWithNoGPUCostsNoDriverCall(t *testing.T) {
	c := newCluster(t, "--drain=unverified")
	c.Write("calls", "")
	id := c.submit("-w n1", "simjob daemon [ mark leak setsid ready up hold ] await up; gpurun true; echo status $?")
	c.hookSays(`epilog job \d+ \(nobody\) no GPU: clean; ended pid`)
	equal(t, "refused", strings.Contains(c.Read(id+".log"), "no GPU was allocated to this Slurm job\ngpurun: hint: ask Slurm for one, with --gres=gpu:1\nstatus 125"), true)
	c.Write("calls", "")
	c.hookSays("epilog job " + c.submit("-w n1", "true"))
	equal(t, "driver calls", c.Read("calls"), "")
}

// The cluster gets a mount namespace in which the loader finds the simulator, and
// /dev/log is the test's own socket.
func TestGpurunItselfAsTheHook(t *testing.T) {
	t.Parallel()
	c := cluster{rig.New(t, gpus), rig.Root + "/testdata/slurm-up.sh "}
	c.NeedNamespaces()
	syslog, err := net.ListenPacket("unixgram", c.Path("syslog"))
	rig.Must(t, err)
	defer syslog.Close()
	c.Write("private", `#!/bin/sh -e
		rm libnvidia-ml.so.1; cp `+rig.Bin+`/libnvidia-ml.so.1 .
		mount -t tmpfs none /var/cache/ldconfig; ldconfig -X -C cache "$PWD"; mount --bind cache /etc/ld.so.cache
		mkdir olddev; mount --rbind /dev olddev; mount -t tmpfs none /dev
		ln -s "$PWD"/olddev/* /dev; ln -sf "$PWD/syslog" /dev/log
		exec "$@"`)
	c.up("unshare --mount ./private ", []string{"Prolog=" + rig.Bin + "/gpurun", "Epilog=" + rig.Bin + "/gpurun"})
	c.submit("-w n1 --gres=gpu:1", "simjob daemon [ mark leak setsid alloc-on 2 4G ready worker hold ] await worker")

	rig.Must(t, syslog.SetDeadline(time.Now().Add(rig.Patience)))
	for _, want := range []string{`^<30>gpurun\[\d+\]: prolog job \d+ \(nobody\) GPU 2: clean$`, `^<28>gpurun\[\d+\]: epilog .* GPU 2: clean; ended pid`} {
		for buf, n := make([]byte, 4096), 0; !regexp.MustCompile(want).Match(buf[:n]); {
			n, _, err = syslog.ReadFrom(buf)
			rig.Must(t, err)
		}
	}
	equal(t, "the worker lives", c.Lives("leak"), false)
}

func TestDoctorOnANode(t *testing.T) {
	c := newCluster(t, "", "PrologFlags=Alloc")
	c.admin("env SLURMD_NODENAME=n1 gpurun doctor").Exits(0).Prints("nvidia-smi's 2,0,3,1 on node n1").
		Prints("lacks PrologEpilogTimeout").Prints("lacks ConstrainDevices").Prints("lacks ProctrackType").Omits("lacks (Prolog=|PrologFlags)")
	c.admin("env SLURMD_NODENAME=elsewhere gpurun doctor").Prints("cannot be mapped")
}

// Slurm numbers typed GPUs in the order of Gres=, and not of gres.conf.
func TestTypedGPUsAreCheckedInSlurmsOrder(t *testing.T) {
	c := newCluster(t, "--drain --verify-timeout 1", "GpuTypes=t4,a100", "Gres=gpu:a100:2,gpu:t4:2")
	c.admin("env SLURMD_NODENAME=n1 gpurun doctor").Prints("nvidia-smi's 3,1,2,0 on node n1")
	// Slurm's own number for the first t4, which is /dev/nvidia0.
	c.admin("srun -w n1 --gres=gpu:t4:1 printenv SLURM_STEP_GPUS").Exits(0).Prints("^2\n$")
	c.hookSays(`epilog job \d+ \(root\) GPU 2: clean$`)

	c.Start(c.asUser("simjob alloc-on 3 6G ready up hold"))
	c.PID("up")
	c.submit("-w n1 --gres=gpu:a100:1", "touch ran")
	c.hookSays(`prolog job \d+ \(nobody\) GPU 3: dirty: GPU 3 is held by pid`)
	equal(t, "the job ran", c.Exists("ran"), false)
}

func TestAnEpilogRunAsTheJobsUserSparesItsProbe(t *testing.T) {
	c := newCluster(t, "")
	id := c.submit("-w n1 --gres=gpu:1", leaky+"\ngpurun slurm epilog --grace 0.3 --drain=unverified; echo status $?")
	c.jobIs(id, "COMPLETED")
	want := fmt.Sprintf("gpurun: epilog job %s (nobody) GPU 2: clean; ended pid %d (simjob, nobody, 4 GiB)\nstatus 0\n", id, c.PID("worker"))
	equal(t, "output", c.Read(id+".log"), want)
}

func TestATaskEpilogEndsNothingOfALiveJob(t *testing.T) {
	c := newCluster(t, "")
	c.Write("task-epilog", "#!/bin/sh\nexec "+rig.Bin+"/gpurun slurm epilog --grace 0.3\n")
	id := c.submit("-w n1 --gres=gpu:1", leaky+"\nsrun --task-epilog="+c.Path("task-epilog")+" true; kill -0 $(cat worker) && echo alive")
	c.jobIs(id, "COMPLETED")
	log := c.Read(id + ".log")
	equal(t, "refused, in\n"+log, strings.Contains(log, "as a TaskEpilog") && strings.HasSuffix(log, "alive\n"), true)
}
