//go:build containers

package containers

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// trainer saves for as long as the test says, and needs its loader and its reader until then.
const trainer = `#!/bin/sh
exec simjob alloc 1G fork [ mark loader ready loading hold ] await loading count TERM heard ready training \
	await-count await enough need loader say saving ready saved exit 3`

// A training is a job whose container runs the trainer.
type training struct {
	host
	*rig.Process
	pid int // the trainer's
}

func (h host) train(line string) training {
	h.T.Helper()
	for _, name := range []string{"loader", "loading", "heard", "training", "enough", "saved", "log"} {
		_ = os.Remove(h.Path(name))
	}
	h.Write("train", trainer)
	p := h.Start(line)
	h.Await("the trainer", func() bool { return h.Read("training") != "" || !p.Running() })
	if !p.Running() {
		h.T.Fatalf("%s\nended:\n%s", line, p.Stderr())
	}
	pid := h.holder("running")
	h.Await("the trainer on record", func() bool { return h.hasNoted(pid) })
	// Under Docker, only a sample tells the minder who holds the GPU.
	h.AwaitSample()
	return training{h, p, pid}
}

func (h host) hasNoted(pid int) bool {
	var notes string
	for _, name := range h.Records("note") {
		notes += h.Read("state/" + name)
	}
	return strings.Contains(notes, fmt.Sprintf(`"pid":%d,`, pid))
}

// saves demands one SIGTERM, and time to save. The claim lasts meanwhile.
func (tr training) saves() {
	tr.T.Helper()
	tr.Await("SIGTERM", func() bool { return tr.Read("heard") != "" })
	equal(tr.T, "jobs while it saves", len(tr.Status().Jobs), 1)
	tr.finishes()
	tr.Await("the end of "+tr.Line, func() bool { return len(tr.Status().Jobs) == 0 })
}

func (tr training) finishes() {
	tr.T.Helper()
	tr.Write("enough", "")
	tr.Await("the trainer's end", func() bool { return !rig.Identify(tr.pid).Alive() })
	equal(tr.T, tr.Line+": SIGTERMs, and checkpoints", fmt.Sprint(strings.Count(tr.Read("heard"), "\n"), strings.Count(tr.Read("saved"), "\n")), "1 1")
}

func (tr training) cancel() { tr.Start("gpurun cancel " + tr.Status().Jobs[0].ID) }

func (tr training) killClient() {
	for _, p := range proc.Descendants(proc.Living([]proc.ID{tr.Child("job-keeper")}), nil) {
		if p.Name == tr.engine {
			_ = p.Signal(syscall.SIGKILL)
		}
	}
}

// abandon kills every supervisor before any can end the job. gpurun goes last: at its death
// the kernel would continue a stopped keeper.
func (tr training) abandon() {
	tr.T.Helper()
	supervisors := []proc.ID{tr.Child("job-container"), tr.Child("job-keeper"), tr.ID}
	tr.Signal(syscall.SIGSTOP)
	tr.Await("gpurun to stop", func() bool {
		state, _ := tr.ID.Stat()
		return state.Stopped()
	})
	for _, id := range supervisors {
		rig.Must(tr.T, id.Signal(syscall.SIGKILL))
	}
}

// withBystander starts another container, and returns the check that it and the pause
// process are as they were.
func (h host) withBystander() (check func()) {
	h.Run(h.run + "-d --name bystander image simjob count TERM hit ready standing hold").Exits(0)
	h.PID("standing")
	pause := rig.Identify(pausePID(h.owner))
	return func() {
		h.T.Helper()
		equal(h.T, "containers", h.containers(), "bystander running")
		equal(h.T, "the bystander's signals", h.Read("hit"), "")
		equal(h.T, "the pause process lives", pause.Alive(), true)
	}
}

const job = "gpurun -d 0 --grace 5m "

func TestTheTrainerSavesWhateverIsAboveIt(t *testing.T) {
	withEach(t, func(t *testing.T, h host) {
		check := h.withBystander()
		h.Write("script", "#!/bin/sh\n./train; :")
		for _, rest := range []string{
			"image ./train",
			"image sh -c './train | tee log; :'",
			"--init image sh -c './script; :'",
			"--pid host --user 1000 image sh -c './train; :'",
		} {
			// With neither a PID namespace nor a cgroup, only the engine's own user can end an orphan.
			if strings.Contains(rest, "--pid host") {
				h.Machine = h.owner
			}
			tr := h.train(job + h.run + "--rm " + rest)
			tr.cancel()
			tr.saves()
			tr.Wait().Prints("^saving$").Says("memory freed").Omits("leftover|killed")
			equal(t, "the loader lives", h.Lives("loader"), false)
			check()
		}
	})
}

func TestTheTrainerSavesWhoeverIsKilled(t *testing.T) {
	withEach(t, func(t *testing.T, h host) {
		check := h.withBystander()
		for _, kill := range []func(training){
			func(tr training) { tr.Signal(syscall.SIGKILL) },
			func(tr training) { rig.Must(t, tr.Child("job-keeper").Signal(syscall.SIGKILL)) },
			training.killClient,
			func(tr training) {
				minder := tr.Child("job-container")
				rig.Must(t, minder.Signal(syscall.SIGKILL))
				h.Await("another minder", func() bool { next, found := tr.FindChild("job-container"); return found && next != minder })
				tr.cancel()
			},
		} {
			tr := h.train(job + h.run + "--rm image sh -c './train >log; :'")
			kill(tr)
			tr.saves()
			tr.Wait()
			check()
		}
	})
}

func TestWhatOutlastsTheGraceIsStopped(t *testing.T) {
	withEach(t, func(t *testing.T, h host) {
		for options, left := range map[string]string{"--rm": "", "--restart always --name again": "again exited"} {
			tr := h.train("gpurun -d 0 --grace 1s " + h.run + options + " image ./train")
			tr.Signal(syscall.SIGTERM)
			tr.Wait().Says("--grace").Says("memory freed")
			equal(t, "containers", h.containers(), left)
			h.owner.Run("podman rm --all").Exits(0)
		}
	})
}

func TestCleanStopsAnAbandonedContainer(t *testing.T) {
	withEach(t, func(t *testing.T, h host) {
		check := h.withBystander()
		tr := h.train(job + h.run + "--rm --user 1000 image sh -c './train | cat >log; :'")
		h.Await("the container on record", func() bool { return strings.Contains(h.Read("state/"+h.Records("note")[0]), "gpurun.attempt") })
		tr.abandon()
		equal(t, "the leftover", h.holder("leftover"), tr.pid)

		addUser(h.Machine).Run("gpurun clean --yes").Exits(0).Says("nothing to clean")
		clean := h.With("DOCKER_HOST=unix://" + h.Path("none")).Start("gpurun clean --yes --grace 5m")
		h.Await("SIGTERM", func() bool { return h.Read("heard") != "" })
		tr.finishes()
		clean.Wait().Exits(0).Says("memory freed")
		check()
		equal(t, "leftovers", len(h.Status().Leftovers), 0)
	})
}

func TestABorrowerWithANameStartsAgain(t *testing.T) {
	withEach(t, func(t *testing.T, h host) {
		tr := h.train(job + "--preemptible " + h.run + `--name train --cidfile id image sh -c '[ $GPURUN_JOB_RESTARTS = 1 ] || ./train; echo run $GPURUN_JOB_RESTARTS'`)
		ordinary := h.Start("gpurun -d 0 --exclusive --wait true")
		tr.finishes()
		ordinary.Wait().Exits(0)
		tr.Wait().Exits(0).Prints("^run 1$").Says("now named train-")
		if left := h.containers(); strings.Count(left, "exited") != 2 {
			t.Errorf("containers: %s", left)
		}
		// Another job's container keeps its name.
		h.Run(job + h.run + "--name train image true").Exits(125).Omits("now named")
	})
}

func TestAContainerThatCannotBeSeenIsEndedThroughItsEngine(t *testing.T) {
	t.Parallel()
	h := withDocker(t)
	h.Write("train", trainer)
	h.Write("enough", "")
	p := h.Start("unshare --map-current-user --pid --fork --kill-child --mount-proc " + job + h.run + "--rm image ./train")
	p.Says("cannot be seen from here")
	h.PID("training")
	rig.Must(t, p.Child("gpurun").Signal(syscall.SIGTERM))
	p.Wait().Prints("^saving$")
	equal(t, "SIGTERMs", h.Read("heard"), "x\n")
	equal(t, "containers", h.containers(), "")
}

func TestADetachedContainerIsCancelled(t *testing.T) {
	withEach(t, func(t *testing.T, h host) {
		h.Write("train", trainer)
		h.Write("enough", "")
		h.Run(job + "--detach --name box " + h.run + "--rm image sh -c 'echo $PYTHONUNBUFFERED; ./train; :'").Exits(0)
		h.PID("training")
		h.Run("gpurun cancel box").Exits(0)
		h.Run("gpurun await box")
		h.Run("gpurun logs box").Prints("^1\nsaving$").Prints("memory freed")
		equal(t, "containers", h.containers(), "")
	})
}

func TestAScriptThatCallsPodman(t *testing.T) {
	t.Parallel()
	h := withPodman(t)
	for _, grace := range []string{"0", "5m"} {
		// The job is then the one that starts the pause process.
		first := rig.Identify(pausePID(h.Machine))
		rig.Must(t, first.Signal(syscall.SIGKILL))
		h.Await("no pause process", func() bool { return !first.Alive() })
		h.Write("job.sh", h.run+"--rm -e CUDA_VISIBLE_DEVICES image sh -c './train; :'; :")
		tr := h.train("gpurun -d 0 --grace " + grace + " sh job.sh")
		pause := rig.Identify(pausePID(h.Machine))
		tr.cancel()
		if grace != "0" {
			tr.saves()
		}
		tr.Wait().Says("cannot give the job's GPUs").Says("memory freed").Omits("conmon|catatonit")
		equal(t, "the pause process lives", pause.Alive(), true)
		equal(t, "containers", h.containers(), "")
	}
}

func TestOnlyAPodsInfraContainerOutlivesAScript(t *testing.T) {
	t.Parallel()
	h := withPodman(t)
	h.Write("job.sh", `set -e
		podman pod create --network none --name pod --infra-name holder
		podman pod start pod
		`+h.run+`-d --name lab-infra image simjob mark job count TERM heard ready up await-count
		simjob await up`)
	h.Run(job + "sh job.sh").Exits(0)
	equal(t, "a survivor", h.Lives("job"), false)
	h.Run("podman ps --format '{{.Names}}'").Prints(`\Aholder\n\z`)
}
