package e2e

import (
	"os"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

const keepsPlace = ".*keeping the place in the queue"

func TestWaitersKeepTheirPlacesThroughAFault(t *testing.T) {
	for name, c := range map[string]struct{ broken, says string }{
		"the driver fails":   {"init unknown\n" + card, keepsPlace},
		"the driver crashes": {"init crash\n" + card, keepsPlace},
		"the driver hangs":   {"init hang\n" + card, keepsPlace},
		"it is unloaded":     {"init not-loaded\n" + card + " fault=exit", keepsPlace},
		"the card is lost":   {card + " fault=lost", "is lost" + keepsPlace},
		"it awaits a reset":  {card + " fault=reset", "awaits a reset" + keepsPlace},
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, card+" used=20G")
			m.Write("order", "")
			const options = "--allow-cpu --driver-timeout 3 "
			waiters := []*rig.Process{enqueue(m, options+logs("1")), enqueue(m, options+logs("2"))}
			m.Set(c.broken)
			for _, p := range waiters {
				p.Says(c.says)
			}
			equal(t, "jobs during the fault", m.Read("order"), "")
			m.Set(card)
			for _, p := range waiters {
				p.Wait().Exits(0).Says("using GPU 0")
			}
			equal(t, "order", m.Read("order"), "1\n2\n")
		})
	}
}

func TestWaitersSitOutAnUnwritableStateDirectory(t *testing.T) {
	for name, mode := range map[string]os.FileMode{"unwritable": 0o555, "unreadable": 0} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, card+" used=20G")
			me := m.AsNewUser()
			const job = "-m 20G simjob alloc 20G sleep 100ms"
			waiters := []*rig.Process{enqueue(me, job), enqueue(me, job)}
			rig.Must(t, os.Chmod(m.Path("state"), mode))
			m.Set(card)
			waiters[0].Says("permission denied" + keepsPlace)
			waiters = append(waiters, me.Start("gpurun -w "+job).Says("without a place"))
			rig.Must(t, os.Chmod(m.Path("state"), os.ModeSticky|0o777))
			for _, p := range waiters {
				p.Wait().Exits(0).Omits("without a reservation")
			}
		})
	}
}

func TestWaitersSitOutAFullStateDirectory(t *testing.T) {
	m := machine(t, card+" used=20G")
	m.NeedNamespaces()
	m.Write("script", `mkdir state && mount -t tmpfs -o size=256k,mode=1777 none state || exit
		for options in -x "-m 20G" "-m 20G"; do gpurun -w $options simjob alloc 20G sleep 100ms & pids="$pids $!"; done
		simjob await fill; head -c 256k /dev/zero >state/filler 2>/dev/null
		simjob ready full await empty; rm state/filler
		for pid in $pids; do wait $pid || exit; done`)
	p := m.Start("unshare --mount sh script").Says("(?s)(in line.*){3}")
	m.Write("fill", "")
	m.PID("full")
	m.Set(card)
	p.Says("no space left on device" + keepsPlace)
	m.Write("empty", "")
	p.Wait().Exits(0).Omits("without a reservation")
}
