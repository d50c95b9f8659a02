package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// slowTrial holds most of a card, and after SIGTERM goes on until the file "saved" exists.
const slowTrial = "simjob block TERM alloc 20G ready top await-signal TERM ready asked await saved"

const awaitsEnd = "waiting .*for job [0-9a-f]{8}"

// awaitNotedAsEnding waits until other launches can tell that the only job is ending.
func awaitNotedAsEnding(m *rig.Machine) {
	m.T.Helper()
	m.Await("the job to be ending", func() bool {
		notes := m.Records("note")
		return len(notes) == 1 && strings.Contains(m.Read("state/"+notes[0]), "ends_by")
	})
}

func TestTheNextTrialWaitsForOneThatIsEnding(t *testing.T) {
	for name, c := range map[string]struct {
		options string
		signal  syscall.Signal
	}{
		"SIGTERM":            {"-m 20G", syscall.SIGTERM},
		"cancel":             {"-x", syscall.Signal(40)},
		"SIGKILL":            {"-m 20G", syscall.SIGKILL},
		"SIGKILL, unsized":   {"", syscall.SIGKILL},
		"SIGKILL, exclusive": {"-x", syscall.SIGKILL},
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, "release-delay 200ms\n"+card)
			first := m.Start("gpurun " + c.options + " " + slowTrial)
			m.PID("top")
			first.Signal(c.signal)
			if c.signal == syscall.SIGKILL {
				first.Wait()
			} else {
				awaitNotedAsEnding(m)
			}
			next := m.Start("gpurun -m 20G " + c.options + " simjob alloc 20G").Says(awaitsEnd)
			m.Write("saved", "")
			next.Wait().Exits(0).Omits("in line")
		})
	}
}

func TestTheNextTrialWaitsForMemoryThatOutlastsItsClaim(t *testing.T) {
	for name, driver := range map[string]string{"listed": "", "hidden": "dead-pids hidden\n", "in a container": "pids container-no-memory\n"} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, driver+"release-delay 3s\n"+card+" used=2G")
			first := m.Start("gpurun simjob mark job alloc 20G ready top hold")
			m.PID("top")
			first.Signal(syscall.SIGKILL)
			m.Await("the claim to lapse", func() bool { return !m.Lives("job") && len(m.Status().Jobs) == 0 })
			m.Run("gpurun -m 23G true").Exits(75).Omits(awaitsEnd)
			m.Run("gpurun -m 20G simjob alloc 20G").Exits(0)
		})
	}
}

func TestATunerInsideAJob(t *testing.T) {
	m := machine(t, "release-delay 500ms\n"+card)
	m.Write("tuner", `gpurun -m 20G simjob alloc 20G ready top hold &
		simjob await top sleep 200ms; kill -KILL $!
		gpurun -m 20G simjob alloc 20G`)
	m.Run("gpurun -m 20G sh tuner").Exits(0)
}
