package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func TestAHeldRunGivesUpItsPlaceUnderMaxRunning(t *testing.T) {
	m := unattended(t, "idle-4")
	m.Write("train", `flock -n lock simjob ready up$1 await go$1 || echo $1 >>beside`)
	id := sweep(m, "--name lr --max-running 1 --each n=1..5 sh train {n}")
	m.Run("gpurun update " + id + "r2 " + id + "r3 --hold").Exits(0)
	m.Write("go1", "")
	m.PID("up4")
	equal(t, "states", states(m, "lr"), "shhrq")

	// Cards are free, so only the limit keeps them from starting.
	m.Run("gpurun update lr --release").Exits(0)
	m.Await("both to wait for the limit", func() bool {
		return strings.Count(m.Run("gpurun status --json").Stdout, `"held": "its sweep is at --max-running"`) == 2
	})
	m.Write("go4", "")
	awaitStates(m, "lr", "srqsq")
	m.Run("touch go2 go3 go5")
	m.Run("gpurun await lr").Exits(0)
	equal(t, "runs beside another", m.Read("beside"), "")
}

// loseAllJobs kills the processes of the test's own user, before any can record that.
func loseAllJobs(m *rig.Machine) {
	for _, s := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL, syscall.SIGKILL} {
		for _, p := range m.Processes() {
			_ = p.Signal(s)
		}
	}
	awaitNoProcess(m)
}

// ageFiles makes the jobs' last signs of life two days old.
const ageFiles = `find $HOME/.local/state/gpurun -type f -exec touch -d '2 days ago' {} +`

func TestAnOldLossDoesNotJoinTheNextBatchOfItsName(t *testing.T) {
	for about, c := range map[string]struct {
		first, meanwhile string
		status           int
	}{
		"old":            {"--detach", ageFiles, 0},
		"an old sweep":   {"--max-running 1 --each n=1..3", ageFiles, 0},
		"noticed unseen": {"--detach", ageFiles + "; gpurun completion jobs", 0},
		"recent":         {"--detach", "true", 125},
	} {
		t.Run(about, func(t *testing.T) {
			m := unattended(t, "idle-4")
			sweep(m, c.first+" --name train simjob ready up await never")
			m.PID("up")
			loseAllJobs(m)
			m.Shell(c.meanwhile).Exits(0)
			detach(m, "--name train true")
			m.Run("gpurun await train").Exits(c.status).Says("passing over|was lost")
		})
	}
}

func TestAnOldJobThatIsLostLaterStaysInItsBatch(t *testing.T) {
	m := unattended(t, "idle-4")
	detach(m, "--name train simjob ready up await never")
	m.PID("up")
	m.Shell(ageFiles).Exits(0)
	awaitEnd(m, detach(m, "--name train true"))
	loseAllJobs(m)
	m.Run("gpurun await train").Exits(125).Says("was lost")
}
