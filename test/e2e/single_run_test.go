package e2e

import (
	"fmt"
	"testing"
)

func TestOneRunOfASweepIsUpdatedBeforeItIsFed(t *testing.T) {
	m := unattended(t, oneCard)
	id := sweep(m, "--name lr --time-limit 1h --each n=1..14 simjob alloc 1G ready up{n} await go")
	m.PID("up1")
	m.Run("gpurun update " + id + "r13 -m 900G").Exits(125).Says("900 GiB")
	m.Run("gpurun update " + id + "r13 -m 2G").Exits(0).Says("1 job")
	m.Run("gpurun update " + id + "r12 --hold").Exits(0)
	// As many as the feeder keeps in the queue, which must not hold up the rest.
	for n := 2; n <= 9; n++ {
		m.Run(fmt.Sprintf("gpurun update %sr%d --hold", id, n)).Exits(0)
	}
	equal(t, "states", states(m, "lr"), "rhhhhhhhhqqhqq")

	m.Write("go", "")
	awaitStates(m, "lr", "shhhhhhhhsshss")
	m.Run("gpurun jobs " + id + "r13 --json").Prints(`"reserved_bytes": 2147483648`)
	m.Run("gpurun jobs " + id + "r14 --json").Prints(`"reserved_bytes": 0`)
	m.Run("gpurun update lr --release").Exits(0)
	m.Run("gpurun await lr").Exits(0)
}

func TestARunWithNoGPUIsFedAsHeld(t *testing.T) {
	m := unattended(t, oneCard)
	id := sweep(m, "--name cpu -n 0 --max-running 2 --each n=1..4 simjob ready up{n} await go")
	m.Run("gpurun update " + id + "r3 --hold").Exits(0)
	m.Write("go", "")
	awaitStates(m, "cpu", "sshs")
	m.Run("gpurun update cpu --release").Exits(0)
	m.Run("gpurun await cpu").Exits(0)
}
