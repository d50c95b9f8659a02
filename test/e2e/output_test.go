package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// family lists a detached job's gpurun, and all below it, by name. A helper that is
// just starting is still named gpurun, so the real one comes last.
func family(m *rig.Machine, id string) map[string]proc.ID {
	launcher := proc.Stats([]int{launcherOf(m, id)})
	all := map[string]proc.ID{}
	for _, p := range append(proc.Descendants(launcher, nil), launcher...) {
		all[p.Name] = p.ID
	}
	return all
}

// endLine is the pattern for how a job's last line begins. On a slow machine, gpurun first
// says that it is waiting for the memory.
const endLine = `(gpurun: waiting for the GPU memory.*\n)?gpurun: exit 0`

func awaitLog(m *rig.Machine, text string) {
	m.T.Helper()
	m.Await(text+" in the log", func() bool { return strings.Contains(m.Read("log"), text) })
}

func TestAPythonJobsLinesShowAtOnce(t *testing.T) {
	m := unattended(t, "idle-1").WithPython()
	id := detach(m, `--output log python -c 'import time; print("first"); time.sleep(600)'`)
	m.Await("the line", func() bool { return strings.Contains(m.Run("gpurun logs").Stdout, "\nfirst\n") })
	m.Run("gpurun cancel " + id).Exits(0)
	m.Run("gpurun -q printenv PYTHONUNBUFFERED").Exits(1)
}

func TestNothingEmptiesALog(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("log", "earlier\n")
	const notify = `--notify '[ $GPURUN_EVENT = start ] || echo told >/dev/stderr' `
	detach(m, notify+`--output log sh -c 'echo first; echo second >/dev/stderr; echo third | tee /dev/stdout'`)
	awaitLog(m, "told")
	m.Run("gpurun logs").Prints(`\Aearlier\ngpurun: using.*\nfirst\nsecond\nthird\nthird\n` + endLine + `.*\ntold\n\z`)
}

func TestGpurunsLineDoesNotJoinAProgressBar(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Run("gpurun await " + detach(m, `printf '\r50%%'`)).Exits(0)
	m.Run("gpurun logs").Prints(`\n\r50%\n` + endLine + `.*\n\z`)
}

func TestNoOneKilledProcessCostsAJobItsOutput(t *testing.T) {
	for _, victim := range []string{"gpurun", "job-keeper", "job-relay"} {
		t.Run(victim, func(t *testing.T) {
			m := unattended(t, "idle-1").With(longGrace)
			m.Write("log", "")
			id := detach(m, "--output log simjob block TERM say first ready top await go exec seq 100000")
			m.PID("top")
			awaitLog(m, "first")
			processes := family(m, id)
			rig.Must(t, processes[victim].Signal(syscall.SIGKILL))
			m.Await("it to die", func() bool { return !processes[victim].Alive() })
			if victim == "job-keeper" {
				// gpurun's line would cut one of the job's in two.
				awaitLog(m, "its keeper process was killed")
			}
			m.Write("go", "")
			awaitLog(m, "\n100000\n")
			m.Run("gpurun await " + id)
			m.Run("grep -c '^[0-9]*$' log").Prints(`\A100000\n`)
			m.Await("the relay to go", func() bool { return !processes["job-relay"].Alive() })
		})
	}
}

// systemd signals every process of a scope so.
func TestADetachedJobSavesAtAShutdown(t *testing.T) {
	m := unattended(t, "idle-1").With(longGrace)
	id := detach(m, "simjob alloc 1G count TERM terms ready top await-count await go say saved")
	m.PID("top")
	processes := family(m, id)
	for _, s := range []syscall.Signal{syscall.SIGTERM, syscall.SIGCONT, syscall.SIGHUP} {
		for _, p := range processes {
			_ = p.Signal(s)
		}
	}
	m.Write("go", "")
	m.Run("gpurun await " + id)
	m.Run("gpurun logs").Prints(`^saved\n` + endLine + `.*memory freed`)
}

func TestSystemdsSIGTERMIsNotRepeated(t *testing.T) {
	m := unattended(t, "idle-1").With(longGrace)
	// A second signal kills it, and so ends the job.
	m.Write("train", `trap 'trap - TERM; exec simjob alloc 1G ready saving await go say saved' TERM; simjob ready up hold & wait`)
	id := detach(m, "--output out sh train")
	trainer := rig.Parent(m.PID("up"))
	keeper := rig.Parent(trainer)
	// gpurun comes last, and finds the trainer in the middle of its save.
	m.Write("stop", fmt.Sprintf("kill %d %d; simjob await saving; kill %d %d; simjob await go", trainer, m.PID("up"), keeper, rig.Parent(keeper)))
	m.Shell("ln -s /bin/sh systemd").Exits(0)
	m.Start("./systemd stop")
	awaitNotedAsEnding(m)
	m.Write("go", "")
	m.Run("gpurun await " + id)
	m.Run("gpurun logs").Prints("^saved$")
}

func TestAKeptDaemonWritesOnAfterItsJob(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("log", "")
	id := detach(m, "--output log --keep cache simjob daemon [ name cache ready up await later say late ] await up await go say last")
	m.PID("up")
	processes := family(m, id)
	m.Write("go", "")
	m.Run("gpurun await " + id).Exits(0)
	m.Run("gpurun logs").Prints("^last$")
	m.Await("gpurun to go", func() bool { return !processes["gpurun"].Alive() })
	m.Write("later", "")
	awaitLog(m, "\nlate\n")
	m.Await("the relay to go", func() bool { return !processes["job-relay"].Alive() })
}

func TestAScriptOnStdinIsNotDetached(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Write("list", "a\nb\n")
	for _, line := range []string{"gpurun --detach bash <<<'touch ran'", "echo 'touch ran' | gpurun --detach sh -e", "gpurun --detach env A=1 python3 - <list"} {
		m.Shell(line).Exits(125).Says("script on stdin").Omits(`^\w{8}$`)
	}
	m.Shell(`while read -r word; do gpurun --detach sh -c "echo $word >>words"; done <list; gpurun await --all`).Exits(0)
	equal(t, "words", m.Read("words"), "a\nb\n")
}

func TestDetachSaysWhatItWaitsFor(t *testing.T) {
	m := unattended(t, "idle-1")
	t.Cleanup(func() { m.Run("gpurun cancel --all") })
	m.Run("gpurun --detach --name first -m 4G simjob hold").Exits(0).Omits("waits")
	m.Run("gpurun --detach true").Exits(0).Says("waits for an idle GPU").Says(`-m SIZE it would share a card: there is room for 19\S* GiB on GPU 0`)
	m.Run("gpurun --detach -x true").Exits(0).Says("waits for an idle GPU").Omits("-m SIZE")
	m.Run("gpurun --detach --after first true").Exits(0).Says(`waits for job \w{8}`).Omits("-m SIZE")
}

func TestPreallocationIsOffOnASharedCard(t *testing.T) {
	m := machine(t, "idle-1")
	preallocates := func(m *rig.Machine, options string) bool {
		return m.Run(fmt.Sprintf("gpurun %s printenv XLA_PYTHON_CLIENT_PREALLOCATE", options)).Stdout != "false\n"
	}
	equal(t, "alone", preallocates(m, ""), true)
	equal(t, "sized", preallocates(m, "-m 6G"), false)
	equal(t, "opted out", preallocates(m, "-m 6G --no-prealloc=false"), true)
	equal(t, "opted out by variable", preallocates(m.With("GPURUN_NO_PREALLOC=0"), "-m 6G"), true)
	m.Start("gpurun -m 6G simjob ready top hold")
	m.PID("top")
	equal(t, "beside a reservation", preallocates(m, ""), false)
}
