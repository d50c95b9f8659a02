package compat

import (
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// The release leaves a card idle for any waiter that it takes to be awake.

func twoCards(t *testing.T, rules string) *rig.Machine {
	t.Helper()
	t.Parallel()
	m := rig.New(t, `gpu "Simulated RTX 3090" total=24G count=2`).AsNewUser()
	m.Write("rules", rules)
	return m.With("GPURUN_POLICY=" + m.Path("rules"))
}

func TestSideBySideAWaiterThatMayNotStartHoldsNobodyUp(t *testing.T) {
	for name, c := range map[string]struct{ rules, options, says string }{
		"it follows a job":      {"", "--after first", "waits for"},
		"it is over its share":  {"max_gpus = 1", "-w", "max_gpus"},
		"its card is set aside": {"[[gpus]]\ndevices = '1'\nusers = []\nuntil = 2999-01-01", "-w -d 1", "set aside"},
	} {
		t.Run(name, func(t *testing.T) {
			m := twoCards(t, c.rules)
			old := released(m)
			m.Start("gpurun -x -d 0 --name first simjob hold").Says("using")
			waiter := m.Start("gpurun " + c.options + " true").Says(c.says)
			old.Run("gpurun -x true").Exits(0)
			old.Run("gpurun -w true").Exits(0)
			m.Run("gpurun status --json").Omits(`"suspended": ?true`)
			old.Run("gpurun cancel --queued").Exits(0)
			waiter.Wait().Exits(75)
		})
	}
}
