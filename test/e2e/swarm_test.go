package e2e

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/test/rig"
)

func firstCPU(t *testing.T) (cpu int) {
	var allowed unix.CPUSet
	rig.Must(t, unix.SchedGetaffinity(0, &allowed))
	for !allowed.IsSet(cpu) {
		cpu++
	}
	return cpu
}

// On one core, a swarm leaves zombies faster than the keeper clears them. It would
// starve other tests too, so this one runs alone.
func TestASwarmThatKeepsChangingPIDsIsEnded(t *testing.T) {
	for name, kernel := range map[string]func(*rig.Machine) *rig.Machine{"new kernel": (*rig.Machine).Plain, "old kernel": (*rig.Machine).OnOldKernel} {
		t.Run(name, func(t *testing.T) {
			m := kernel(rig.New(t, card)).AsNewUser()
			// The limit keeps the zombies from using up the machine's PIDs.
			p := m.Start(fmt.Sprintf("prlimit --nproc=2000 taskset -c %d gpurun --grace 0.5 simjob mark job ignore TERM ", firstCPU(t)) +
				"forks 24 [ setsid ready up await go hop ] await go")
			m.Ready("up", 24)
			m.Write("go", "")
			p.Wait().Exits(0).Says("ending [0-9]+ leftover").Says("memory freed")
			equal(t, "a survivor", m.Lives("job"), false)
		})
	}
}

func TestAnUnkillableProcessThatKeepsChangingItsPIDIsNoCleanEnd(t *testing.T) {
	m := machine(t, card)
	m.NeedNamespaces()
	// Without CAP_KILL, root cannot signal another user. The namespace ends it.
	m.Run(rig.Container + "setpriv --bounding-set=-kill gpurun --grace 0.1 --verify-timeout 1 --report r simjob " +
		fmt.Sprintf("fork [ exec prlimit --nproc=2000 setpriv --reuid=%d simjob ready up hop ] await up", m.AsNewUser().UID)).
		Says("new processes of the job were still appearing|will not die").Omits("memory freed")
}
